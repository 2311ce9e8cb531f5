"""Which frames are sampled, and the fewest packets that decoding them takes."""

import heapq
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator

import av

from lapsight.media.video_packets import REORDER_DEPTH, Step

HIGHEST_FPS = 120
_MOST_HELD_BYTES = 64 * 2**20
_ANNEX_B_SLICE = re.compile(rb"\x00\x00\x01([\x01\x21\x41\x61\x25\x45\x65])")
_IDR = 5


class Ticks:
    """Takes the first frame at or after each tick, or every frame if `fps` is None."""

    def __init__(self, fps: float | None, after_s: float | None = None) -> None:
        self._fps = fps
        self._served = -math.inf if after_s is None else self._number(after_s)

    def is_due(self, time_s: float) -> bool:
        return self._number(time_s) > self._served

    def take(self, time_s: float) -> bool:
        """Call it in order of time."""
        due = self.is_due(time_s)
        if due:
            self._served = self._number(time_s)
        return due

    def _number(self, time_s: float) -> float:
        # Times are rounded to microseconds, which must not put a frame just short of its tick.
        return time_s if self._fps is None else math.floor((time_s + 1e-6) * self._fps)


def mark_wanted(steps: Iterable[Step], ticks: Ticks) -> Iterator[Step]:
    """Frames are chosen in the order they are shown, so this reads a little ahead."""
    in_file_order: deque[Step] = deque()
    undecided: list[tuple[float, int, Step]] = []

    def decide(keep: int) -> Iterator[Step]:
        while len(undecided) > keep:
            step = heapq.heappop(undecided)[2]
            step.wanted = step.shown and ticks.take(step.time_s)
            step.group.needs_previous |= step.wanted and step.time_s < step.group.start_s
        while in_file_order and in_file_order[0].wanted is not None:
            yield in_file_order.popleft()

    for place, step in enumerate(steps):
        in_file_order.append(step)
        heapq.heappush(undecided, (step.time_s, place, step))
        # A wild timestamp would otherwise hold back the rest of the file.
        yield from decide(REORDER_DEPTH if len(in_file_order) < 8 * REORDER_DEPTH else 0)
    yield from decide(0)


def drop_unneeded(steps: Iterable[Step], decoder: av.VideoCodecContext) -> Iterator[Step]:
    """Leave out all that lies between a wanted frame and the last keyframe before the next."""
    held: list[Step] = []
    held_bytes = 0
    for step in steps:
        if held and not step.group.needs_previous and _starts_afresh(step, decoder):
            held, held_bytes = [], 0
            step.group.follows_skip = True
        if step.group.follows_skip and step.time_s < step.group.start_s:
            continue
        held.append(step)
        held_bytes += step.packet.size
        if (
            step.wanted
            or held_bytes > _MOST_HELD_BYTES
            or step.packet.has_sidedata("new_extradata")
        ):
            yield from held
            held, held_bytes = [], 0


def _starts_afresh(step: Step, decoder: av.VideoCodecContext) -> bool:
    if not step.packet.is_keyframe:
        return False
    if decoder.name != "h264":
        return True
    # H.264 also flags the start of a gradual refresh, which is no whole picture.
    data, setup = bytes(step.packet), decoder.extradata or b""
    if len(setup) < 5 or setup[0] != 1:
        first_slice = _ANNEX_B_SLICE.search(data)
        return first_slice is not None and first_slice[1][0] & 31 == _IDR
    prefix, place = (setup[4] & 3) + 1, 0
    while place + prefix < len(data):
        if (kind := data[place + prefix] & 31) <= _IDR:
            return kind == _IDR
        place += prefix + int.from_bytes(data[place : place + prefix])
    return False
