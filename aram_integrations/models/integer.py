"""A linear layer whose products are in 8 bits, on an x86 CPU."""

from math import gcd

import torch
from torch import Tensor, nn

TYPICAL_ROWS = 64
"""oneDNN picks a weight layout for a number of rows. Cached steps have about this many."""
_WIDEST_ROTATION = 128
_ZERO = 128  # Rows are unsigned, since oneDNN has no fast kernel for signed ones.


class IntegerLinear(nn.Module):
    """Products in 8 bits, with a scale for each output and each row.

    A few channels of a row are far larger than the rest, and would leave those no levels. So both
    sides are first turned by the same rotation, which spreads each channel over its group.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        rotation = _hadamard(gcd(weight.shape[1], _WIDEST_ROTATION))
        self.rotation = rotation.to(weight.dtype)
        levels, largest = torch.empty_like(weight, dtype=torch.int8), torch.empty(len(weight))
        for start in range(0, len(weight), TYPICAL_ROWS):  # So few that they stay in the cache.
            rows = slice(start, start + TYPICAL_ROWS)
            turned = weight[rows].float().view(-1, len(rotation)) @ rotation
            turned = turned.view(-1, weight.shape[1])
            largest[rows] = _largest(turned).clamp_(min=1e-20)
            levels[rows] = turned.mul_(127 / largest[rows, None]).round_()
        product = _Matrix if _has_vnni() else _Convolution
        self.product, self.bias = product(levels, largest / 127 / len(rotation)), bias

    def forward(self, x: Tensor) -> Tensor:
        # Queries, keys and values have one input, as have an MLP's gate and its other half.
        if "quantized" not in vars(x):
            vars(x)["quantized"] = self._quantized(x)
        levels, step = vars(x)["quantized"]
        y = self.product(levels, x.dtype).mul_(step).view(*x.shape[:-1], -1)
        return y if self.bias is None else y.add_(self.bias)

    def _quantized(self, x: Tensor) -> tuple[Tensor, Tensor]:
        turned = (x.reshape(-1, len(self.rotation)) @ self.rotation).view(-1, x.shape[-1]).float()
        largest = turned.amax(1, keepdim=True).maximum(-turned.amin(1, keepdim=True))
        step = largest.div_(127).clamp_(min=1e-20)
        return turned.div_(step).add_(_ZERO + 0.5).to(torch.uint8), step.to(x.dtype)


class _Matrix:
    """Multiplies rows of levels by `levels`, and each output by its `scale`."""

    def __init__(self, levels: Tensor, scale: Tensor) -> None:
        packed = torch.ops.onednn.qlinear_prepack(levels, [TYPICAL_ROWS, levels.shape[1]])
        self._weight = packed, scale, torch.zeros(len(scale), dtype=torch.long)

    def __call__(self, rows: Tensor, dtype: torch.dtype) -> Tensor:
        y: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(rows, 1.0, _ZERO), *self._weight, None, *(1.0, 0, dtype), *("none", [], "")
        )
        return y


class _Convolution:
    """The same, on an image one pixel high.

    Without VNNI, oneDNN rearranges a matrix product's weights in every call, which for a few rows
    takes several times as long as multiplying. A convolution's stay packed, unless it is given a
    zero point. So the bias takes that off.
    """

    _GEOMETRY = (1, 1), (0, 0), (1, 1), 1  # Stride, padding, dilation and groups.

    def __init__(self, levels: Tensor, scale: Tensor) -> None:
        kernel, image = levels[:, :, None, None], [1, levels.shape[1], 1, TYPICAL_ROWS]
        ones = torch.ones_like(scale)
        packed = torch.ops.onednn.qconv_prepack(kernel, ones, 1.0, 0, *self._GEOMETRY, image)
        sums = torch.cat([some.sum(1, dtype=torch.int32) for some in levels.split(TYPICAL_ROWS)])
        self._weight = packed, scale, torch.zeros_like(ones).long(), -_ZERO * sums * scale

    def __call__(self, rows: Tensor, dtype: torch.dtype) -> Tensor:
        image = rows[None, None].permute(0, 3, 1, 2), 1.0, 0
        y: Tensor = torch.ops.onednn.qconv_pointwise(
            *image, *self._weight, *self._GEOMETRY, *(1.0, 0, torch.float32), *("none", [], "")
        )
        return y[0, :, 0].T.to(dtype)


def _has_vnni() -> bool:
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_vnni", "avx_vnni"))


def _largest(rows: Tensor) -> Tensor:
    """Return the size in each row of weights that level 127 stands for.

    Without VNNI, two neighbouring products are first added in 16 bits. That cannot overflow while
    the two levels add up to 128 at most, as they then do after rounding.
    """
    sizes = rows.abs()
    return (sizes if torch.cpu._is_vnni_supported() else sizes[:, ::2] + sizes[:, 1::2]).amax(1)


def _hadamard(size: int) -> Tensor:
    """Return the symmetric matrix of ±1 whose square is `size` times the identity."""
    pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]])
    return pair if size == 2 else pair.kron(_hadamard(size // 2))
