"""The matrix product that the fields use.

On a CPU with AVX-512, oneDNN can be twice as fast as the BLAS behind `F.linear`. The public way to
it is a 1 x 1 convolution of a channels-last batch, which is the same product on the same memory.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

HAS_FAST_KERNEL = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
# Below this many multiplications, a convolution's fixed cost outweighs its speed.
MIN_PRODUCTS = 6_000_000
# On one thread, PyTorch gives oneDNN a 1 x 1 convolution only if it has 16 images or more.
IMAGE_COUNTS = range(16, 65)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. The route depends on shapes and never on a clock, so a seed gives one result."""
    if not (HAS_FAST_KERNEL and x.numel() * weight.shape[0] >= MIN_PRODUCTS):
        return F.linear(x, weight, bias)
    outputs, inputs = weight.shape
    images = next((count for count in IMAGE_COUNTS if x.numel() // inputs % count == 0), None)
    if images is None or not x.is_cpu or weight.dtype != torch.float32:
        return F.linear(x, weight, bias)
    if bias is not None and bias.ndim > 1:
        return linear(x, weight) + bias
    pixels = x.contiguous().view(images, -1, 1, inputs).permute(0, 3, 1, 2)
    kernels = weight.contiguous().view(outputs, 1, 1, inputs).permute(0, 3, 1, 2)
    return F.conv2d(pixels, kernels, bias).permute(0, 2, 3, 1).reshape(*x.shape[:-1], outputs)
