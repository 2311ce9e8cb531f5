"""Labelled frames as tensors, through the preprocessing that serving uses."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from lapsight.analysis.boxes import area
from lapsight.arrays import Floats, Integers
from lapsight.errors import InputError
from lapsight.media.pictures import Picture, decode_picture
from lapsight.training import augment
from lapsight.training.frames import LabelledFrame

MOST_BOXES = 16
NO_LABEL = -1
# Cholec80 calls a tool present when half its tip shows; below that, a crop leaves it in doubt.
_VISIBLE_ENOUGH = 0.4
_GONE = 0.05
_COMMON_SHARE = 0.25


class Example(NamedTuple):
    pixels: Tensor
    present: Tensor
    """1, 0 or NO_LABEL for each tool."""
    phase: Tensor
    has_boxes: Tensor
    boxes: Tensor
    """(MOST_BOXES, xyxy), in fractions of the view."""
    box_tools: Tensor
    """NO_LABEL in unused rows."""


class Draw(NamedTuple):
    """A frame and the seed of its augmentation, so that a resumed run sees the same pixels."""

    frame: int
    seed: int | None
    turn: bool = True


def read_picture(frame: LabelledFrame, input_size: tuple[int, int]) -> Picture:
    try:
        return decode_picture(frame.path.read_bytes(), input_size)
    except InputError as error:
        raise InputError(f"{frame.path}: {error}") from error


class Examples(Dataset[Example]):
    def __init__(self, frames: Sequence[LabelledFrame], input_size: tuple[int, int]) -> None:
        self.frames = frames
        self.input_size = input_size

    def __getitem__(self, draw: Draw) -> Example:
        frame = self.frames[draw.frame]
        picture = read_picture(frame, self.input_size)
        view = picture.view(self.input_size)
        unit_view = np.divide(view.xyxy, [view.width, view.height] * 2, dtype=np.float32)
        boxes = None if frame.boxes is None else frame.boxes.xyxy
        if draw.seed is None:
            pixels = view.pixels
            if boxes is not None:
                origin, extent = unit_view[:2], unit_view[2:] - unit_view[:2]
                boxes = (boxes - np.tile(origin, 2)) / np.tile(extent, 2)
        else:
            rng = np.random.default_rng(draw.seed)
            pixels, boxes = augment.move(
                picture.rgb, tuple(unit_view), boxes, self.input_size, rng, draw.turn
            )
            pixels = augment.degrade(pixels, rng)

        present = frame.present.astype(np.float32)
        padded = np.zeros((MOST_BOXES, 4), np.float32)
        box_tools = np.full(MOST_BOXES, NO_LABEL)
        if frame.boxes is not None and boxes is not None:
            clipped = boxes.clip(0, 1)
            visible = area(clipped) / np.maximum(area(boxes), 1e-9)
            for tool in set(frame.boxes.tools):
                best = visible[frame.boxes.tools == tool].max()
                present[tool] = 1 if best >= _VISIBLE_ENOUGH else NO_LABEL if best > _GONE else 0
            kept = np.flatnonzero(visible >= _VISIBLE_ENOUGH)[:MOST_BOXES]
            padded[: len(kept)], box_tools[: len(kept)] = clipped[kept], frame.boxes.tools[kept]
        return Example(
            torch.from_numpy(pixels),
            torch.from_numpy(present),
            torch.tensor(NO_LABEL if frame.phase is None else frame.phase),
            torch.tensor(boxes is not None),
            torch.from_numpy(padded),
            torch.from_numpy(box_tools),
        )


def balanced_shares(frames: Sequence[LabelledFrame]) -> Floats:
    """How often to draw each frame, so that long operations and common tools don't drown others."""
    lengths = Counter(frame.video for frame in frames)
    by_patient = np.array([lengths[frame.video] ** -0.5 for frame in frames])
    present = np.array([frame.present for frame in frames])
    frequency = np.average(present, axis=0, weights=by_patient).clip(1e-6)
    by_tool = (present * np.sqrt(_COMMON_SHARE / frequency)).max(1, initial=1).clip(max=10)
    shares: Floats = by_patient * by_tool / (by_patient @ by_tool)
    return shares


def epoch_order(count: int, shares: Floats | None, rng: np.random.Generator) -> Integers:
    """Each frame once, or as close to its share of the epoch as whole numbers allow."""
    if shares is None:
        return rng.permutation(count)
    ticks = (np.arange(count) + rng.random()) / count
    return rng.permutation(np.searchsorted(np.cumsum(shares), ticks).clip(max=count - 1))
