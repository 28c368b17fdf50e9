"""Linear layers that are faster or smaller than `nn.Linear`, and take its place."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from aram_integrations.models.integer import TYPICAL_ROWS, IntegerLinear

BYTES_A_WEIGHT = {"8bit": 1.0, "4bit": 0.5625}
GROUP = 64


def fastest(layer: nn.Linear, quantization: str | None) -> nn.Module:
    """Return the best layer with `layer`'s function, to within the quantisation."""
    weight = layer.weight.data
    bias = None if layer.bias is None else layer.bias.data
    if quantization == "8bit" and can_quantize(layer) and _can_pack(weight):
        return IntegerLinear(weight, bias)
    if quantization and can_quantize(layer):
        return (_Int8 if quantization == "8bit" else _Int4)(weight, bias)
    return _Packed(weight, bias) if _can_pack(weight) else layer


def fastest_head(layer: nn.Linear) -> nn.Module:
    """Return the best layer that keeps `layer`'s weights, which the embeddings may share."""
    return (
        _Unpacked(layer)
        if layer.weight.dtype == torch.float32 and _can_pack(layer.weight)
        else layer
    )


def can_quantize(layer: nn.Linear) -> bool:
    """Whether the layer's inputs fill whole groups."""
    return layer.in_features % GROUP == 0


class _Packed(nn.Module):
    """The two oneDNN operators that `torch.compile` emits for frozen weights, with no compiler."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        return _onednn_linear(x, self.weight, self.bias)


class _Unpacked(nn.Module):
    """oneDNN on plain weights. For a few rows, torch's MKL takes up to three times as long."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-2] > TYPICAL_ROWS:  # oneDNN would keep a kernel for each number of rows.
            return functional.linear(x, self.weight, self.bias)
        return _onednn_linear(x, self.weight, self.bias)


class _Int8(nn.Module):
    """8-bit weights with a scale for each output, widened for each product."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.scale = weight.abs().amax(1, keepdim=True).clamp_(min=1e-5) / 127
        self.levels = (weight.float() / self.scale).round_().clamp_(-127, 127).to(torch.int8)
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.levels * self.scale, self.bias)


class _Int4(nn.Module):
    """4-bit weights, two to a byte, with an offset and a step for each group."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        groups = weight.view(len(weight), -1, GROUP)
        lowest, highest = groups.aminmax(dim=-1, keepdim=True)
        self.step = (highest - lowest).clamp_(min=1e-5) / 15
        # Zero is a level, because the tiny weights that meet a row's huge channels must stay tiny.
        self.offset = (lowest / self.step).round_() * self.step
        levels = ((groups.float() - self.offset) / self.step).round_().clamp_(0, 15)
        high, low = levels.to(torch.uint8).chunk(2, -1)
        self.pairs, self.bias = high << 4 | low, bias

    def forward(self, x: Tensor) -> Tensor:
        levels = torch.cat([self.pairs >> 4, self.pairs & 15], -1)
        return functional.linear(x, self.offset.addcmul(levels, self.step).flatten(1), self.bias)


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return y


def _can_pack(weight: Tensor) -> bool:
    if not (weight.is_cpu and torch.backends.cpu.get_cpu_capability().startswith("AVX")):
        return False
    if not torch.backends.mkldnn.is_available():
        return False
    if weight.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return weight.dtype == torch.float32
