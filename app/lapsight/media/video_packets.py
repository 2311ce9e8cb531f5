"""One file's packets, each with its time on the recording's clock."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lapsight.media.video_container import OpenVideo
from lapsight.media.video_damage import Damage, Group
from lapsight.media.video_demuxer import Stamped, VideoPacket

REORDER_DEPTH = 32
"""No codec shows a frame further than this from its place in the file."""
_CLOCK_RESET_S = 600
_WILD_S = 1


@dataclass(eq=False, slots=True)
class Step:
    packet: VideoPacket
    time_s: float
    group: Group
    shown: bool
    """False for what an edit list hides, which is only there to be referred to."""
    wanted: bool | None = None


@dataclass(slots=True)
class _Timed:
    packet: VideoPacket
    time_s: float
    duration_s: float
    follows_loss: bool


class Packets:
    def __init__(
        self, video: OpenVideo, stamped: Iterable[Stamped], start_s: float, damage: Damage
    ) -> None:
        self._video, self._stamped, self._damage = video, stamped, damage
        self.start_s = self.end_s = start_s

    def __iter__(self) -> Iterator[Step]:
        timed = self._timed()
        head, origin = self._opening(timed)
        group = Group(self.start_s, follows_skip=True)
        newest_s = -math.inf
        for each in itertools.chain(head, timed):
            time_s = round(each.time_s - origin + self.start_s, 6)
            if newest_s == -math.inf:
                group.start_s = time_s
                if time_s > self.start_s + 0.25:
                    self._damage.note(Group(self.start_s, time_s), self.start_s, time_s)
            else:
                if each.follows_loss:
                    self._damage.note(group, newest_s, time_s)
                if each.packet.is_keyframe:
                    group.end_s = time_s
                    group = Group(time_s)
            # Other decoders report a spoiled frame themselves, and the flag is often a false alarm.
            if each.packet.is_corrupt and self._video.stream.name == "hevc":
                self._damage.note(group, time_s)
            newest_s = max(newest_s, time_s)
            shown = not each.packet.is_discard and time_s >= self.start_s
            if shown:
                self.end_s = max(self.end_s, round(time_s + each.duration_s, 6))
            yield Step(each.packet, time_s, group, shown)
        group.end_s = self.end_s

    def _opening(self, timed: Iterator[_Timed]) -> tuple[list[_Timed], float]:
        """The first packets from the first keyframe on, and the time that counts as the start."""
        head: list[_Timed] = []
        shown: list[float] = []
        undecodable_s = math.inf
        for each in timed:
            if head or each.packet.is_keyframe:
                head.append(each)
            if not head or each.time_s < head[0].time_s:
                undecodable_s = min(undecodable_s, each.time_s)
            elif not each.packet.is_discard:
                shown.append(each.time_s)
                if len(shown) > REORDER_DEPTH:
                    break
        first_s = min(shown, default=0.0)
        # A recording begins with its first frame, but a later part's lost frames took time.
        return head, min(first_s, undecodable_s) if self.start_s else first_s

    def _timed(self) -> Iterator[_Timed]:
        """On a clock that only runs on, whatever the file's own does."""
        longest_leap_s = _CLOCK_RESET_S if self._video.is_broadcast else math.inf
        longest_step = 9 if self._video.stream.cctx.has_b_frames else 4
        shift = expected = 0.0
        newest: float | None = None
        for each in _without_wild_stamps(self._stamped):
            time_s = expected if each.time_s is None else each.time_s + shift
            leap = 0.0 if newest is None else time_s - newest
            if (leap < 0 and each.packet.is_keyframe) or leap > longest_leap_s:
                # Files joined end to end, or a recorder whose clock was reset.
                shift, time_s, leap = shift + expected - time_s, expected, 0.0
            # A leap alone is no loss, since the frame rate may vary.
            lost = each.follows_lost_bytes and leap > longest_step * each.duration_s
            if newest is None or time_s > newest:
                newest, expected = time_s, time_s + each.duration_s
            yield _Timed(each.packet, time_s, each.duration_s, lost)


def _without_wild_stamps(stamped: Iterable[Stamped]) -> Iterator[Stamped]:
    """One spoiled timestamp must not shift all that follows it."""
    ahead: deque[Stamped] = deque()
    last_s = None
    for upcoming in stamped:
        ahead.append(upcoming)
        if len(ahead) > REORDER_DEPTH:
            each = ahead.popleft()
            if last_s is not None and _is_wild(each, last_s, ahead):
                each.time_s = None
            last_s = last_s if each.time_s is None else each.time_s
            yield each
    yield from ahead


def _is_wild(each: Stamped, last_s: float, ahead: Iterable[Stamped]) -> bool:
    """Far from the stamp before it, while those after it carry on as if it weren't there."""
    if each.time_s is None or abs(each.time_s - last_s) <= _WILD_S:
        return False
    following = [other.time_s for other in ahead if other.time_s is not None] or [each.time_s]
    if each.time_s > last_s:
        return last_s < following[-1] < each.time_s - _WILD_S
    return each.packet.is_keyframe and following[0] > last_s
