"""zuko's discrete flows behind the CNF's interface, as baselines."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.distributions import AffineTransform

from odeflow.errors import check_choice, check_positive, import_extra

KINDS = ("nice", "realnvp", "maf", "nsf")


class DiscreteFlow(nn.Module):
    """NICE (additive couplings), RealNVP (affine couplings), MAF or a neural spline flow."""

    def __init__(
        self,
        kind: str,
        dim: int,
        context_dim: int = 0,
        transforms: int = 5,
        hidden: Sequence[int] = (128, 128),
    ) -> None:
        super().__init__()
        check_choice("model", kind, KINDS)
        check_positive("model.transforms", transforms, whole=True)
        zuko = import_extra("zuko", "baselines", f"model={kind}")
        options = {"features": dim, "context": context_dim, "hidden_features": list(hidden)}
        if kind == "nice":
            additive = {"univariate": zuko.transforms.AdditiveTransform, "shapes": [()]}
            couplings = zuko.flows.NICE(transforms=transforms, **options, **additive)
            # Additive couplings keep volume, so NICE ends in a learned scaling.
            scaling = zuko.lazy.UnconditionalTransform(_scaling, torch.zeros(dim))
            self.flow = zuko.flows.Flow([couplings.transform, scaling], couplings.base)
        else:
            make = {"realnvp": zuko.flows.RealNVP, "maf": zuko.flows.MAF, "nsf": zuko.flows.NSF}
            self.flow = make[kind](transforms=transforms, **options)

    def log_prob(
        self, x: Tensor, context: Tensor | None = None, *, trace: str | None = None
    ) -> Tensor:
        """The exact log-density; a discrete flow has no trace to estimate."""
        return self.flow(context).log_prob(x)

    def decode(self, z: Tensor, context: Tensor | None = None) -> Tensor:
        return self.flow(context).transform.inv(z)


def _scaling(log_scale: Tensor) -> AffineTransform:
    return AffineTransform(0.0, log_scale.exp(), event_dim=1)
