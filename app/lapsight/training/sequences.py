"""Operations' labels second by second, and the phase statistics that are learnt from them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from lapsight.arrays import Flags, Integers
from lapsight.errors import InputError
from lapsight.network.phase_statistics import PhaseStatistics, ReferenceOperation
from lapsight.training.frames import LabelledFrame, LabelledFrames
from lapsight.training.label_files import FRAME_RATE, read_phase_files, read_tool_files
from lapsight.training.phase_states import LabelSequence, learn_states

_SHORTEST_OPERATION_S = 60


def statistics_from_frames(data: LabelledFrames) -> PhaseStatistics | None:
    """None if no video covers enough of an operation. No picture is opened."""
    by_video: defaultdict[str, list[LabelledFrame]] = defaultdict(list)
    for frame in sorted(data.frames, key=lambda frame: frame.frame):
        if frame.phase is not None:
            by_video[frame.video].append(frame)
    sequences = {}
    for video, frames in sorted(by_video.items()):
        numbers = np.array([frame.frame for frame in frames])
        phases = np.array([frame.phase for frame in frames])
        present = np.array([frame.present for frame in frames])
        sequences[video] = _by_second(numbers, phases, numbers, present)
    return learn_statistics(sequences, data.tools, data.phases)


def statistics_from_label_files(
    folder: Path, videos: Collection[str], tools: Sequence[str], phases: Sequence[str]
) -> PhaseStatistics | None:
    """From files in Cholec80's layout. Those of other videos than `videos` are never opened."""
    return learn_statistics(read_sequences(folder, videos, tools, phases), tools, phases)


def read_sequences(
    folder: Path, videos: Collection[str], tools: Sequence[str], phases: Sequence[str]
) -> dict[str, LabelSequence]:
    phase_rows = read_phase_files(folder, phases, videos).videos
    tool_rows = read_tool_files(folder, tools, videos).videos
    if missing := sorted(set(videos) - (phase_rows.keys() & tool_rows.keys())):
        raise InputError(
            f"{folder} lacks the phase or tool file of {', '.join(missing)}. "
            "Add the files, or leave those videos out."
        )
    return {
        video: _by_second(
            rows.frames, rows.values, tool_rows[video].frames, tool_rows[video].values > 0.5
        )
        for video, rows in phase_rows.items()
    }


def learn_statistics(
    sequences: Mapping[str, LabelSequence], tools: Sequence[str], phases: Sequence[str]
) -> PhaseStatistics | None:
    """Clips are left out: their lengths, starts and ends say nothing of operations."""
    whole = {
        video: sequence
        for video, sequence in sequences.items()
        if len(sequence.phases) >= _SHORTEST_OPERATION_S
        and 2 * len(np.unique(sequence.phases)) > len(phases)
    }
    if not whole:
        return None
    return PhaseStatistics(
        videos=list(whole),
        operations=[_reference(sequence.phases, phases) for sequence in whole.values()],
        states=learn_states(list(whole.values()), tools, phases),
    )


def _reference(labels: Integers, phases: Sequence[str]) -> ReferenceOperation:
    seconds = np.bincount(labels).tolist()
    return ReferenceOperation(
        first_phase=phases[labels[0]],
        last_phase=phases[labels[-1]],
        seconds={phases[phase]: count for phase, count in enumerate(seconds) if count},
    )


def _by_second(
    phase_frames: Integers, phases: Integers, tool_frames: Integers, present: Flags
) -> LabelSequence:
    """Each second takes the nearest labelled frame's labels."""
    ticks = np.arange(phase_frames[0], phase_frames[-1] + 1, FRAME_RATE)
    phase_rows, tool_rows = (
        np.searchsorted((frames[:-1] + frames[1:]) / 2, ticks)
        for frames in (phase_frames, tool_frames)
    )
    return LabelSequence(phases[phase_rows], present[tool_rows])
