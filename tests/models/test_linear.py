"""Each faster or smaller linear layer against `nn.Linear`."""

import pytest
import torch

from aram_integrations.models import integer, linear


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("bits", "integer", "error"),
    [(None, False, 0.01), ("8bit", True, 0.03), ("8bit", False, 0.03), ("4bit", False, 0.12)],
)
@torch.inference_mode()
def test_layers_keep_their_function_beside_an_outlier(monkeypatch, dtype, bits, integer, error):
    if not integer:
        monkeypatch.setattr(linear, "_can_pack", lambda _: False)
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(384, 96), torch.randn(1, 9, 384)
    layer.weight[:, 5] *= 0.01  # A real model's huge channels meet small weights.
    x[..., 5], x[0, 0] = 40, 0
    expected = layer(x)
    found = linear.fastest(layer.to(dtype), bits)(x.to(dtype))
    assert (found.shape, found.dtype) == (expected.shape, dtype)
    assert (found - expected).norm() / expected.norm() < error


@torch.inference_mode()
def test_the_largest_integer_products_do_not_overflow():
    """One channel in a group turns into equal values, so every level is at its top."""
    layer, x = torch.nn.Linear(256, 32, bias=False), torch.zeros(5, 256)
    layer.weight.zero_()
    layer.weight[:, ::128], x[:, ::128] = 1, 1
    assert linear.fastest(layer, "8bit")(x) == pytest.approx(torch.full((5, 32), 2.0), rel=0.02)


@pytest.mark.skipif(not linear._can_pack(torch.ones(1)), reason="needs an x86 CPU")
@pytest.mark.parametrize("product", [integer._Matrix, integer._Convolution])
@pytest.mark.parametrize(("outputs", "inputs"), [(1, 64), (37, 192), (512, 8192)])
def test_both_integer_products_are_the_plain_one(product, outputs, inputs):
    torch.manual_seed(0)
    levels = torch.randint(-64, 65, (outputs, inputs), dtype=torch.int8)
    scale = torch.rand(outputs) / 100
    multiply = product(levels, scale)
    for count in (1, 2, 7, 64, 300):
        rows = torch.randint(1, 256, (count, inputs), dtype=torch.uint8)
        expected = (rows.double() - 128) @ levels.double().T * scale
        found = multiply(rows, torch.float32)
        assert found.is_contiguous()
        torch.testing.assert_close(found.double(), expected, atol=0.01, rtol=1e-5)


@pytest.mark.parametrize("bias", [True, False])
@torch.inference_mode()
def test_the_head_keeps_its_function_and_shares_its_weights(bias):
    layer = torch.nn.Linear(48, 375, bias=bias)
    head = linear.fastest_head(layer)
    assert head.weight is layer.weight
    for rows in (1, 5, 64, 65):
        x = torch.randn(1, rows, 48)
        torch.testing.assert_close(head(x), layer(x))
