import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from odeflow.flows.cnf import normal_log_prob
from odeflow.flows.columns import ColumnTransform
from odeflow.flows.columns.grid import find_grid

HALF = torch.tensor(0.5)
CONTINUOUS = {
    "heavy tails": stats.cauchy(),
    "skewed": stats.lognorm(2),
    "bounded": stats.uniform(),
    "far from zero": stats.norm(1_000_000.3, 0.2),
    "tiny": stats.expon(scale=1e-30),
}


def column(values):
    return torch.as_tensor(values, dtype=torch.float64).reshape(-1, 1)


def log_prob(transform, x):
    """Under a flow that does nothing."""
    z, log_jacobian = transform(x, HALF)
    return normal_log_prob(z) + log_jacobian


@pytest.mark.parametrize("name", CONTINUOUS)
def test_the_transform_alone_nearly_reaches_the_true_likelihood(name):
    train, test = (CONTINUOUS[name].rvs(5000, random_state=seed) for seed in (0, 1))
    gap = (
        CONTINUOUS[name].logpdf(test).mean()
        - log_prob(ColumnTransform(1).fit(column(train)), column(test)).mean()
    )
    assert -0.01 < gap < 0.04


@given(
    st.sampled_from(list(CONTINUOUS)),
    st.integers(10, 500),
    st.integers(0, 1000),
    st.sampled_from(["quantile", "standardise"]),
)
def test_it_inverts_and_its_jacobian_is_autograds(name, rows, seed, kind):
    x = torch.tensor(CONTINUOUS[name].rvs((rows, 3), random_state=seed))
    transform = ColumnTransform(3, kind, dequantise=False).fit(x)
    z, log_jacobian = transform(x.requires_grad_(), HALF)
    rows = [torch.autograd.grad(axis.sum(), x, retain_graph=True)[0] for axis in z.T]
    inside = ((x > x.amin(0)) & (x < x.amax(0))).all(1)
    torch.testing.assert_close(log_jacobian[inside], torch.stack(rows, 1).slogdet()[1][inside])
    assert ((transform.inverse(z) - x).abs() <= 1e-6 * x.std(0)).all()


@given(
    st.integers(0, 1000),
    st.sampled_from([1, 5, 0.25, 0.01, 1 / 3]),
    st.sampled_from([0, -40, 2000]),
)
def test_a_rounded_value_comes_back_from_anywhere_in_its_cell(seed, step, origin):
    x = column(origin + step * np.random.default_rng(seed).poisson(6, 200))
    transform = ColumnTransform(1).fit(x)
    assert transform.step.item() == pytest.approx(step)
    torch.testing.assert_close(
        transform.inverse(transform(x, 0.01 + 0.98 * torch.rand_like(x)).z), x
    )


@pytest.mark.parametrize("name", CONTINUOUS)
def test_scores_fall_steadily_and_stay_finite_far_out(name):
    x = column(CONTINUOUS[name].rvs(1000, random_state=0))
    far = x.std() * 10.0 ** column([0, 1, 3, 10, 100, 250])
    for points in (x.max() + far, x.min() - far):
        scores = log_prob(ColumnTransform(1).fit(x), points)
        assert scores.isfinite().all()
        assert (scores.diff() < 0).all()
        assert scores[0] > -math.log(x.std()) - 200


@pytest.mark.parametrize("kind", ["quantile", "standardise"])
def test_the_cells_of_an_integer_column_hold_a_total_probability_of_one(kind):
    transform = ColumnTransform(1, kind).fit(column(stats.poisson(2).rvs(2000, random_state=0)))
    cells, offsets = column(range(-30, 60)), (torch.arange(200) + 0.5) / 200
    masses = [
        (normal_log_prob(z) + weight).exp() for z, weight in (transform(cells, u) for u in offsets)
    ]
    assert torch.stack(masses).mean(0).sum() == pytest.approx(1, abs=2e-3)


def test_samples_keep_to_the_grid_and_the_bounds():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.integers(2, size=500), rng.exponential(size=500).round(1)])
    samples = ColumnTransform(2).fit(torch.tensor(x)).inverse(2 * torch.randn(5000, 2))
    assert set(samples[:, 0].tolist()) == {0, 1}
    assert samples[:, 1].min() == 0
    assert samples[:, 1].tolist() == [round(value, 1) for value in samples[:, 1].tolist()]


def test_a_point_mass_among_unrounded_values_has_a_finite_density_and_its_share_of_samples():
    rng = np.random.default_rng(0)
    x = column(rng.normal(size=3000) * (rng.random(3000) < 0.7))
    transform = ColumnTransform(1).fit(x)
    assert log_prob(transform, column([0])).exp() * transform.step == pytest.approx(0.3, abs=0.03)
    assert (transform.inverse(torch.randn(5000, 1)) == 0).double().mean() == pytest.approx(
        0.3, abs=0.03
    )


def test_a_few_stray_values_and_float32_do_not_hide_the_grid():
    values = np.random.default_rng(0).normal(10, 1, 1000).round(1)
    assert find_grid(values.astype(np.float32).astype(np.float64)).step == pytest.approx(0.1)
    values[:10] += 0.033333
    assert find_grid(values).step == 0.1
    assert find_grid(np.random.default_rng(0).normal(size=1000)).step == 0


def test_collinear_columns_stay_finite():
    x = torch.randn(300, 1, dtype=torch.float64).expand(-1, 2)
    assert log_prob(ColumnTransform(2).fit(x), x).isfinite().all()


@pytest.mark.parametrize("dependent", [True, False])
def test_the_gap_between_clusters_stays_open_only_where_other_columns_tell_them_apart(dependent):
    side = torch.randint(2, (2000, 1)).double()
    rows = 7 * side + torch.randn(2000, 1)
    context = side if dependent else torch.randn(2000, 1)
    ends = torch.tensor([[2.0], [5.0]])
    low, high = ColumnTransform(1).fit(rows, context)(ends, torch.tensor(0.5)).z
    # About 2% of the rows lie in between, which is 0.06 of a standard normal's axis.
    assert (high - low > 0.3) if dependent else (high - low < 0.1)


@pytest.mark.parametrize(("step", "digits"), [(1 / 60, 3), (2.54, 1), (5 / 9, 2)])
def test_a_grid_that_was_converted_and_rounded_again_is_found(step, digits):
    rows = ((100 + 25 * torch.randn(400, 1, dtype=torch.float64)).round() * step).round(
        decimals=digits
    )
    transform = ColumnTransform(1).fit(rows)
    assert transform.step.item() == pytest.approx(step, rel=1e-3)
    samples = transform.inverse(torch.randn(200, 1).clamp(-2, 2))
    assert torch.equal(samples, samples.round(decimals=digits))
    assert (samples / step - (samples / step).round()).abs().max() < 0.1
