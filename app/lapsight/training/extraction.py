"""Saves the labelled frames of whole videos as pictures, once."""

import json
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from lapsight.errors import InputError
from lapsight.media.video import Recording
from lapsight.media.video_container import SUFFIXES
from lapsight.training.frames import LabelledFrame
from lapsight.training.label_files import FRAME_RATE, SLACK_SECONDS

_MOST_HEIGHT = 480
_FINISHED_FILE = "extracted.json"


def extract_frames(folder: Path, frames: Sequence[LabelledFrame]) -> list[LabelledFrame]:
    """`frames` are of one video in `folder`. Returns them less any just past the video's end."""
    video = _find_video(folder, frames[0].video)
    marker = frames[0].path.with_name(_FINISHED_FILE)
    wanted = {frame.frame: frame.path for frame in frames}
    finished = json.dumps(
        {"format_version": 1, "video_bytes": video.stat().st_size, "frames": list(wanted)}
    )
    needed = [frame for frame in frames if frame.frame < max(wanted) - SLACK_SECONDS * FRAME_RATE]
    needed = needed or [frames[0]]

    def missing() -> list[int]:
        return [frame.frame for frame in needed if not frame.path.exists()]

    if not marker.exists() or marker.read_text() != finished or missing():
        try:
            marker.parent.mkdir(parents=True, exist_ok=True)
            for stale in (marker, *wanted.values()):
                stale.unlink(missing_ok=True)
            _save(video, wanted)
            marker.write_text(finished)
        except OSError as error:
            raise InputError(
                f"Frames can't be saved in {marker.parent}: {error.strerror}. "
                "Name another folder with --frames-dir."
            ) from error
        except InputError as error:
            raise InputError(f"{video}: {error}") from error
    if lost := missing():
        raise InputError(
            f"{video} has no sound frame {lost[0]}, which its label files list. It is damaged or "
            "shorter than its labels. Copy it again, or leave it out with --videos."
        )
    return [frame for frame in frames if frame.path.exists()]


def _find_video(folder: Path, name: str) -> Path:
    for file in sorted(folder.glob("*")):
        if file.stem.casefold() == name and file.suffix.lower() in SUFFIXES:
            return file
    raise InputError(f"{folder} has no {name}.mp4. Add it, or leave it out with --videos.")


def _save(video: Path, wanted: dict[int, Path]) -> None:
    # Whole seconds let the decoder skip most of the video.
    step = FRAME_RATE if all(number % FRAME_RATE == 0 for number in wanted) else 1
    for frame in Recording([video]).frames(FRAME_RATE / step):
        number = step * int((frame.time_s + 1e-6) * FRAME_RATE / step)
        if number in wanted:
            width, height = frame.size
            scale = min(_MOST_HEIGHT / height, 1)
            rgb = frame.rgb((round(scale * width), round(scale * height)))
            Image.fromarray(rgb).save(wanted[number], quality=92)
