import pytest
import torch
import torch.nn.functional as F

from odeflow.dynamics import kernel
from odeflow.ode.compilation import has_compiler


@pytest.mark.skipif(not kernel.HAS_FAST_KERNEL, reason="needs oneDNN and AVX-512")
@pytest.mark.parametrize("rows", [(37,), (5, 8), (1,)])
@pytest.mark.parametrize("bias_rows", [None, 0, 1])
def test_the_fast_kernel_is_the_matrix_product_to_second_order(monkeypatch, rows, bias_rows):
    monkeypatch.setattr(kernel, "MIN_PRODUCTS", 0)
    inputs = [torch.randn(*rows, 3), torch.randn(3, 4).T]
    if bias_rows is not None:
        inputs.append(torch.randn(*rows[-1:] * bias_rows, 4))
    inputs = [part.requires_grad_() for part in inputs]

    def derivatives(linear):
        value = linear(*inputs)
        first = torch.autograd.grad(value.sin().sum(), inputs, create_graph=True)
        return value, first, torch.autograd.grad(first[0].square().sum(), inputs)

    torch.testing.assert_close(
        derivatives(kernel.linear), derivatives(F.linear), rtol=1e-4, atol=1e-4
    )


@pytest.mark.skipif(not has_compiler(), reason="needs a C++ compiler")
def test_a_large_product_compiles():
    inputs = [torch.randn(200, size, requires_grad=True) for size in (100, 100)]
    ours, theirs = torch.compile(kernel.linear)(*inputs), F.linear(*inputs)
    gradients = [torch.autograd.grad(value.square().mean(), inputs) for value in (ours, theirs)]
    torch.testing.assert_close(*gradients)
