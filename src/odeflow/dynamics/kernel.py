"""The matrix product that the fields use.

On a CPU with AVX-512, oneDNN can be twice as fast as the BLAS behind `F.linear`. The one public
way to it, a 1 x 1 convolution, loses much of that going backwards. So this calls PyTorch's own
operator for it, and does without if a release lacks that.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

HAS_FAST_KERNEL = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
# Below this many multiplications, oneDNN's fixed cost outweighs its speed.
MIN_PRODUCTS = 3_000_000


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. The route depends on shapes and never on a clock, so a seed gives one result."""
    is_large = HAS_FAST_KERNEL and _size(x) * weight.shape[0] >= MIN_PRODUCTS
    is_float32 = is_large and x.dtype == weight.dtype == torch.float32
    if not (is_float32 and x.is_cpu) or torch.is_autocast_enabled("cpu"):
        return F.linear(x, weight, bias)
    if bias is not None and bias.ndim > 1:
        return linear(x, weight) + bias
    if x.ndim != 2:
        return linear(x.reshape(-1, x.shape[-1]), weight, bias).view(*x.shape[:-1], -1)
    return _Product.apply(x, weight, bias)


def _size(x: Tensor) -> int:
    """Compiled code keeps the route of its first batch, where a test would compile it anew."""
    if not torch.compiler.is_compiling():
        return x.numel()
    shapes: Any = torch.fx.experimental.symbolic_shapes
    # torch 2.11 has the second name.
    name = "optimization_hint" if hasattr(shapes, "optimization_hint") else "size_hint"
    return getattr(shapes, name)(x.numel())


def _product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # oneDNN reads a transposed matrix in place, but is very slow with any other strides.
    dense = weight if weight.T.is_contiguous() else weight.contiguous()
    shift = None if bias is None else bias.contiguous()
    return torch.ops.mkldnn._linear_pointwise.default(x, dense, shift, "none", [], "")


# The compiler fails on that operator unless its weights are frozen, so it gets one it cannot open.
# `custom_op` would do the same, at several times the cost of each call.
_library = torch.library.Library("odeflow", "DEF")
_library.define("product(Tensor x, Tensor weight, Tensor? bias) -> Tensor")
_library.impl("product", _product, "CPU")
_library.impl("product", lambda x, weight, bias: x.new_empty(x.shape[0], weight.shape[0]), "Meta")
_opaque_product = torch.ops.odeflow.product.default


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        product = _opaque_product if torch.compiler.is_compiling() else _product
        return product(x.contiguous(), weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            linear(grad, weight.T) if for_x else None,
            _outer_sum(grad, x) if for_weight else None,
            grad.sum(0) if for_bias else None,
        )


def _outer_sum(left: Tensor, right: Tensor) -> Tensor:
    """left' right. The first factor of a product is copied, so the narrower goes first."""
    if left.shape[1] <= right.shape[1]:
        return linear(left.T, right.T)
    return linear(right.T, left.T).T
