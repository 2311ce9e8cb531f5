"""Cholec80 as it is released: whole videos, and a phase file and a tool file for each."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from lapsight.errors import InputError
from lapsight.training.coco_boxes import read_boxes
from lapsight.training.frames import LabelledFrame, LabelledFrames
from lapsight.training.label_files import FRAME_RATE, read_phase_files, read_tool_files

_BOXES_FILE = "boxes.json"


def read_label_folder(
    folder: Path,
    tools: Sequence[str] = (),
    phases: Sequence[str] = (),
    videos: Collection[str] | None = None,
    pictures: Path = Path(),
) -> LabelledFrames:
    """One frame a second that both files label, and where under `pictures` it would lie."""
    phase_files = read_phase_files(folder, phases, videos)
    tool_files = read_tool_files(folder, tools, videos)
    frames = []
    for video in sorted({*phase_files.videos, *tool_files.videos}):
        phase_rows, tool_rows = phase_files.videos.get(video), tool_files.videos.get(video)
        if tool_files.videos and tool_rows is None:
            raise InputError(f"{folder} has no tool file for {video}. Add {video}-tool.txt.")
        shared = reduce(np.intersect1d, [rows.frames for rows in (phase_rows, tool_rows) if rows])
        if not len(shared):
            raise InputError(f"The phase and tool files of {video} have no frame number in common.")
        numbers = shared[np.unique(shared // FRAME_RATE, return_index=True)[1]]
        indices = phase_rows.at(numbers).tolist() if phase_rows else [None] * len(numbers)
        flags = tool_rows.at(numbers) > 0 if tool_rows else np.zeros((len(numbers), 0), bool)
        frames += [
            LabelledFrame(pictures / video / f"{video}_{n:06}.jpg", video, n, phase, present, None)
            for n, phase, present in zip(numbers.tolist(), indices, flags, strict=True)
        ]
    return LabelledFrames(tool_files.classes, phase_files.classes, frames)


def with_boxes(data: LabelledFrames, folder: Path) -> LabelledFrames:
    if not (folder / _BOXES_FILE).exists():
        return data
    drawn = read_boxes(folder / _BOXES_FILE, [frame.path for frame in data.frames], data.tools)
    return replace(data, frames=[replace(f, boxes=drawn.get(f.path)) for f in data.frames])
