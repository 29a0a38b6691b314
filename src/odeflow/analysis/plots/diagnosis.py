"""What `odeflow diagnose` draws."""

from matplotlib.figure import Figure

from odeflow.analysis.diagnosis import CHEAP_SOLVER_ERROR, Diagnosis
from odeflow.analysis.plots.canvas import BLUE, canvas


def diagnosis_figure(diagnosis: Diagnosis) -> Figure:
    figure, (left, right) = canvas(1, 2, (5.0, 3.8))
    left.hist(diagnosis.row_gaps.numpy(), bins=30, color=BLUE)
    left.axvline(0, color="black", linewidth=0.8)
    left.set(
        title="Each row's loss", xlabel="tight solver less the one checked (nats)", ylabel="rows"
    )
    left.ticklabel_format(axis="x", scilimits=(-2, 3))
    for method in dict.fromkeys(trial.solver.method for trial in diagnosis.trials):
        tried = [trial for trial in diagnosis.trials if trial.solver.method == method]
        right.loglog(
            [t.nfe for t in tried], [max(t.error, 1e-7) for t in tried], "o-", label=method
        )
    right.axhline(CHEAP_SOLVER_ERROR, color="black", linestyle=":", linewidth=0.8)
    right.set(title="Solvers on this model", xlabel="NFE", ylabel="error in the figure (nats)")
    right.legend(fontsize=8)
    return figure
