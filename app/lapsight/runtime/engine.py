"""What every way of running the network has in common."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from lapsight.arrays import Floats, Pixels


class Answers(NamedTuple):
    """The network's outputs for one view. What a bundle does not have is None."""

    strangeness: Floats
    """How unlike a view inside the body this is; 1 is the usual limit."""
    tools: Floats
    """Calibrated probabilities."""
    grad_cam: Floats
    """(tools, rows, columns)"""
    phases: Floats | None = None
    box_scores: Floats | None = None
    """(tools, cells)"""
    boxes: Floats | None = None
    """(cells, xyxy), in fractions of the view."""


class Engine(Protocol):
    runtime: str
    device: str
    precision: str
    lanes: int
    """How many threads may be in `run` at once."""
    max_batch: int

    def run(self, views: Sequence[Pixels], lane: int, alone: bool) -> list[Answers]:
        """With `alone`, nothing else is waiting, so the whole device may be spent on this call."""
