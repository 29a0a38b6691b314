import pytest
import torch

from odeflow import CNF, ConvField, EvolvingField, MLPField, ODEBlock, Solver, record_solves
from odeflow.ode import compilation, problem

REAL_COMPILER = pytest.mark.skipif(not compilation.has_compiler(), reason="needs a C++ compiler")


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    monkeypatch.setattr(compilation, "_failures", [])
    torch.compiler.reset()


def use_backend(monkeypatch, backend):
    def compiled(function):
        return torch.compile(function, backend=backend, dynamic=False, fullgraph=True)

    monkeypatch.setattr(compilation, "_compiled", compiled)
    monkeypatch.setattr(compilation, "has_compiler", lambda: True)


@pytest.fixture
def graphs(monkeypatch):
    """Every graph that is traced; they run as they are, with no C++."""
    traced = []
    use_backend(monkeypatch, lambda graph, _: traced.append(graph) or graph)
    return traced


def assert_compiling_changes_nothing(make, *inputs):
    results = []
    for mode in (False, True):
        torch.manual_seed(0)
        model = make(mode)
        with record_solves() as solves:
            value = getattr(model, "log_prob", model)(*inputs)
            gradient = torch.autograd.grad(value.square().mean(), model.parameters())
        results.append((value, gradient, solves[0].nfe, solves[0].nbe))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@REAL_COMPILER
@pytest.mark.parametrize("gradient", ["adjoint", "backprop"], ids=["field", "whole step"])
def test_compiled_code_gives_the_eager_result(gradient):
    solver = Solver("midpoint", steps=3, gradient=gradient)
    assert_compiling_changes_nothing(
        lambda mode: CNF(MLPField(2, (4,), "concat"), solver, compile=mode), torch.randn(5, 2)
    )
    assert not compilation._failures


@pytest.mark.parametrize("gradient", ["backprop", "checkpoint", "adjoint"])
def test_every_gradient_method_runs_on_a_traced_field(graphs, gradient):
    solver = Solver("bosh3", 1e-3, 1e-3, gradient)
    assert_compiling_changes_nothing(
        lambda mode: ODEBlock(EvolvingField(ConvField(2, ())), solver, compile=mode),
        torch.randn(2, 2, 3, 3),
    )
    assert graphs


@pytest.mark.parametrize("steps", [None, 3])
def test_a_traced_multistep_method_gives_the_eager_result(graphs, steps):
    solver = Solver("adams", 1e-5, 1e-5, steps=steps)
    assert_compiling_changes_nothing(
        lambda mode: CNF(MLPField(2, (4,)), solver, compile=mode), torch.randn(5, 2)
    )
    assert graphs


@pytest.mark.parametrize("method", ["bosh3", "adams"])
@pytest.mark.parametrize("small_units", [0, 10**9], ids=["field", "whole step"])
def test_neither_the_tolerance_nor_the_batch_size_compiles_again(
    graphs, monkeypatch, small_units, method
):
    monkeypatch.setattr(problem, "SMALL_UNITS", small_units)
    flow, counts = CNF(MLPField(3, (64,), context_dim=2), trace="hutchinson", compile=True), []
    for rows, tolerance in [(7, 1e-2), (7, 1e-4), (12, 1e-3), (20_000, 1e-2)]:
        flow.solver = Solver(method, tolerance, tolerance)
        flow.log_prob(torch.randn(rows, 3), torch.randn(rows, 2)).sum().backward()
        counts.append(len(graphs))
    assert counts == [1] * 4


def test_auto_waits_until_compiling_would_have_paid(graphs, monkeypatch):
    flow, x = CNF(MLPField(2, (4,)), Solver("euler", steps=10)), torch.randn(3, 2)
    monkeypatch.setattr(compilation, "SECONDS_FOR_STEP", 15 * compilation.SAVED_ON_OVERHEAD)
    counts = [flow.log_prob(x).numel() and len(graphs) for _ in range(3)]
    assert counts == [0, 0, 1]


@pytest.mark.parametrize(("steps", "compiles"), [(500, False), (50_000, True)])
def test_auto_follows_a_plan_from_the_first_solve(graphs, steps, compiles):
    flow = CNF(MLPField(2, (4,)), Solver("euler", steps=10))
    flow.plan(steps)
    flow.log_prob(torch.randn(3, 2))
    assert bool(graphs) == compiles


def test_without_a_compiler_nothing_is_compiled(graphs, monkeypatch):
    monkeypatch.setattr(compilation, "has_compiler", lambda: False)
    assert CNF(MLPField(2, (4,)), compile=True).log_prob(torch.randn(3, 2)).isfinite().all()
    assert not graphs


def test_a_broken_compiler_costs_one_warning(monkeypatch):
    warnings = []
    monkeypatch.setattr(compilation.log, "warning", lambda *words: warnings.append(words))
    use_backend(monkeypatch, lambda graph, _: 1 / 0)
    solver = Solver("euler", steps=3)
    assert_compiling_changes_nothing(
        lambda mode: CNF(MLPField(2, (4,)), solver, compile=mode), torch.randn(3, 2)
    )
    assert len(warnings) == 1
