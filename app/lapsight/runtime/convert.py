"""Turns a bundle into an OpenVINO model. It runs as a child process, which takes torch with it."""

import sys
import warnings
from pathlib import Path

import openvino
import torch

from lapsight.errors import LapsightError
from lapsight.network.bundle import Bundle
from lapsight.network.weights import load_network
from lapsight.runtime.graph import ServingGraph
from lapsight.runtime.int8 import quantize


class _InOrder(torch.nn.Module):
    def __init__(self, graph: ServingGraph) -> None:
        super().__init__()
        self.served = graph

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.served(pixels).values())


def convert(bundle: Bundle, precision: str, target: Path) -> None:
    graph = ServingGraph(load_network(bundle))
    if precision == "int8":
        quantize(graph.network)
    width, height = bundle.manifest.input_size
    example = torch.zeros(1, height, width, 3, dtype=torch.uint8)
    # The fused kernel that torch would trace has no counterpart in OpenVINO.
    torch.backends.mha.set_fastpath_enabled(False)
    names = list(graph(example))
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(_InOrder(graph), example, check_trace=False)
        model = openvino.convert_model(traced, example_input=example, input=list(example.shape))
    for output, name in zip(model.outputs, names, strict=True):
        output.set_names({name})
    openvino.save_model(model, target, compress_to_fp16=False)


if __name__ == "__main__":
    try:
        convert(Bundle.open(Path(sys.argv[1])), sys.argv[2], Path(sys.argv[3]))
    except LapsightError as error:
        sys.exit(str(error))
