"""Marks layers for int8, from input ranges that training measured. OpenVINO does the rest."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from lapsight.network.backbone import AdaptedLinear
from lapsight.network.model import Network

# With 8-bit weights, sums overflow on processors that lack VNNI.
_WEIGHT_LIMIT = 63
_EVENING = 0.5


def int8_layers(network: Network) -> Iterator[tuple[str, nn.Module]]:
    """Where nearly all the arithmetic is. Layers that give an answer stay in float."""
    blocks = [b.blocks for b in (network.backbone, network.phase_backbone) if b is not None]
    in_blocks = {module for stack in blocks for module in stack.modules()}
    adapted = {module.base for module in in_blocks if isinstance(module, AdaptedLinear)}
    for name, module in network.named_modules():
        linear = isinstance(module, nn.Linear | AdaptedLinear) and module in in_blocks - adapted
        hidden_convolution = isinstance(module, nn.Conv2d) and module.bias is None
        if linear or hidden_convolution:
            yield name, module


def quantize(network: Network) -> None:
    """Call it once adapters are merged."""
    for name, ends in network.input_ranges.items():
        layer = network.get_submodule(name)
        assert isinstance(layer, nn.Linear | nn.Conv2d)
        network.set_submodule(name, _Int8Layer(layer, *ends))


class _Int8Layer(nn.Module):
    def __init__(self, layer: nn.Linear | nn.Conv2d, low: Tensor, high: Tensor) -> None:
        super().__init__()
        self.layer = layer
        self.weight = layer.weight.data
        self.evening: Tensor | None = None
        if isinstance(layer, nn.Linear):
            # A transformer has a few huge channels. As in SmoothQuant, the weights take over part
            # of their size, so that the other channels keep their precision.
            reach = torch.maximum(-low, high)
            self.evening = (reach.median() / reach.clamp(min=1e-3 * reach.max())) ** _EVENING
            low, high = low * self.evening, high * self.evening
            self.weight = self.weight / self.evening
        lowest, highest = min(float(low.min()), 0), max(float(high.max()), 1e-6)
        self.step = (highest - lowest) / 255
        self.zero = round(-lowest / self.step)
        self.weight_steps = self.weight.flatten(1).abs().amax(1).clamp(min=1e-9) / _WEIGHT_LIMIT
        self.weight_zeros = torch.zeros(len(self.weight), dtype=torch.int32)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.evening is not None:
            inputs = inputs * self.evening
        inputs = torch.fake_quantize_per_tensor_affine(inputs, self.step, self.zero, 0, 255)
        weight = torch.fake_quantize_per_channel_affine(
            self.weight, self.weight_steps, self.weight_zeros, 0, -127, 127
        )
        if isinstance(self.layer, nn.Linear):
            return nn.functional.linear(inputs, weight, self.layer.bias)
        return nn.functional.conv2d(inputs, weight, None, self.layer.stride, self.layer.padding)
