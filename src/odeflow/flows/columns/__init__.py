"""The invertible map between a table's own units and the flow's space."""

from odeflow.flows.columns.transform import ColumnTransform

__all__ = ["ColumnTransform"]
