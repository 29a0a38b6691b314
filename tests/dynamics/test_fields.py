import pytest
import torch
from torch.autograd.functional import jacobian

from odeflow import ConvField, InputError, MLPField, ResidualField
from odeflow.dynamics.amortised import AmortisedField
from odeflow.dynamics.blocks import BLOCKS
from odeflow.dynamics.divergence_free import DivergenceFreeField
from odeflow.dynamics.mixture import MixtureField
from odeflow.dynamics.universal import UniversalField

pytestmark = pytest.mark.usefixtures("float64")
ROWS, DIM = 5, 3
FIELDS = {
    **{
        f"{block}-{depth}": lambda b=block, d=depth: MLPField(DIM, (6, 4, 7, 5)[:d], b)
        for block in BLOCKS
        for depth in range(5)
    },
    **{name: lambda a=name: MLPField(DIM, (6, 4), activation=a) for name in ("softplus", "silu")},
    **{
        f"amortised-{block}": lambda b=block: AmortisedField(DIM, (6, 4), b, rank=2)
        for block in BLOCKS
    },
    **{
        f"amortised-thin-{hidden}": lambda h=hidden: AmortisedField(DIM, h, rank=1)
        for hidden in [(6,), (6, 4)]
    },
    "context": lambda: MLPField(DIM, (6, 4), context_dim=2),
    "residual": lambda: ResidualField(DIM, (8, 8)),
    "residual-context": lambda: ResidualField(DIM, (8, 8), context_dim=2),
    "mixture": lambda: MixtureField.of(torch.ones(4), torch.randn(4, DIM), covariances(4)),
    "universal": lambda: UniversalField(DIM, (4,)),
    "divergence_free": lambda: DivergenceFreeField(DIM, (8,), context_dim=2),
}


def covariances(count):
    factors = torch.randn(count, DIM, DIM)
    return factors @ factors.mT


def scrambled(make):
    field = make()
    for weight in field.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    context = torch.randn(ROWS, field.context_dim) if field.context_dim else None
    return field, torch.randn(ROWS, DIM), context


@pytest.mark.parametrize("shared_time", [True, False])
@pytest.mark.parametrize("name", FIELDS)
def test_the_closed_form_matches_autograd(name, shared_time):
    field, x, context = scrambled(FIELDS[name])
    t, probe = torch.tensor(0.3) if shared_time else torch.rand(ROWS, 1), torch.randn(ROWS, DIM)
    rows = jacobian(lambda x: field(t, x, context).sum(0), x, create_graph=True).transpose(0, 1)
    closed, true_trace = field.linearise(t, x, context), rows.diagonal(dim1=1, dim2=2).sum(1)
    torch.testing.assert_close(closed.velocity, field(t, x, context))
    torch.testing.assert_close(closed.times(probe), (rows @ probe[..., None])[..., 0])
    torch.testing.assert_close(closed.trace(), true_trace)
    ours, theirs = (
        torch.autograd.grad(
            trace.sum() + 0 * closed.velocity.sum(),
            field.parameters(),
            retain_graph=True,
            materialize_grads=True,
        )
        for trace in (closed.trace(), true_trace)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("name", FIELDS)
def test_every_way_of_giving_the_time_agrees(name):
    field, x, context = scrambled(FIELDS[name])
    times = torch.rand(ROWS)
    each = field(times[:, None], x, context)
    for row, moment in enumerate(field.moments(times)):
        torch.testing.assert_close(field(float(times[row]), x, context)[row], each[row])
        torch.testing.assert_close(field(moment, x, context)[row], each[row])


def test_blocks_follow_their_formulas():
    x, t = torch.randn(ROWS, DIM), 0.3
    formulas = {
        "ignore": lambda p: x @ p.weight.T + p.bias,
        "concat": lambda p: x @ p.weight.T + p.bias + t * p.drift,
        "squash": lambda p: formulas["ignore"](p) * (t * p.gate_rate + p.gate_bias).sigmoid(),
        "concatsquash": lambda p: formulas["squash"](p) + t * p.drift,
        "blend": lambda p: (
            (1 - t) * (x @ p.weights[0].T + p.biases[0]) + t * (x @ p.weights[1].T + p.biases[1])
        ),
    }
    for block, formula in formulas.items():
        field = MLPField(DIM, (), block)
        torch.testing.assert_close(field(t, x), formula(field.blocks[0]))


def test_the_low_rank_update_is_added_outside_the_gate():
    field, x, context = scrambled(lambda: AmortisedField(DIM, (), "squash", rank=2))
    down, up, shift = context.split([6, 6, 3], 1)
    update = (x[:, None] @ down.view(-1, 3, 2) @ up.view(-1, 2, 3))[:, 0] + shift
    torch.testing.assert_close(field(0.3, x, context), field(0.3, x, 0 * context) + update)


@pytest.mark.parametrize(
    ("dim", "hidden", "flows", "counts"),
    [(43, (860, 860), 1, (817_087, 818_850, 820_613)), (6, (60,) * 3, 5, (41_465, 42_395, 43_325))],
)
def test_parameter_counts_are_table_5_7_less_one_end_time_per_flow(dim, hidden, flows, counts):
    for block, count in zip(("concat", "squash", "concatsquash"), counts, strict=True):
        assert (
            flows * (sum(p.numel() for p in MLPField(dim, hidden, block).parameters()) + 1) == count
        )


def test_a_hyper_block_has_the_reference_size():
    assert sum(p.numel() for p in BLOCKS["hyper"](5, 7).parameters()) == 16 + 9 * 7 * 6


@pytest.mark.parametrize("kernel", [1, 3])
def test_the_convolutional_field_sees_time_as_a_channel(kernel):
    field, x = ConvField(2, hidden=(), kernels=[kernel]), torch.randn(3, 2, 5, 4)
    layer = field.layers[0]
    joined = torch.cat([torch.full((3, 1, 5, 4), 0.3), x], 1)
    weight = torch.cat([layer.time_weight, layer.weight], 1)
    torch.testing.assert_close(
        field(0.3, x), torch.conv2d(joined, weight, layer.bias, padding="same")
    )


def test_a_context_of_the_wrong_size_is_refused():
    with pytest.raises(InputError, match="2 context values; got 0"):
        MLPField(DIM, context_dim=2)(0.0, torch.randn(1, DIM))
