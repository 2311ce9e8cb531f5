"""One file's packets as sound frames, in order of time."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import av
from av.video.reformatter import VideoReformatter

from lapsight.media.video_container import OpenVideo
from lapsight.media.video_damage import Damage, Group
from lapsight.media.video_demuxer import VideoPacket
from lapsight.media.video_frame import Frame
from lapsight.media.video_packets import Packets, Step
from lapsight.media.video_sampling import Ticks, drop_unneeded, mark_wanted

# Up to this size one thread keeps ahead of the model, and more only add overhead. The count is
# the same on every machine because it decides how far an error is traced back.
_ONE_THREAD_PIXELS = 1024 * 576
_THREADS = 4
_PROGRESSIVE_FIELD_ORDERS = (0, 1)


@dataclass(frozen=True, slots=True)
class _Sent:
    time_s: float
    group: Group
    wanted: bool


class Decoder:
    def __init__(self, video: OpenVideo, packets: Packets, damage: Damage) -> None:
        self._video, self._packets, self._damage = video, packets, damage
        self._codec = codec = video.stream.cctx
        codec.thread_type = "AUTO"
        codec.thread_count = 1 if codec.width * codec.height <= _ONE_THREAD_PIXELS else _THREADS
        # In H.264 a packet may be one field, which is of no use without the other.
        fields = codec.name == "h264" and codec.field_order not in _PROGRESSIVE_FIELD_ORDERS
        self._decodes_all = fields or video.stamped_in_file_order
        self._converter = VideoReformatter()
        self._unanswered: dict[int, _Sent] = {}
        self._in_file_order: deque[_Sent] = deque()
        self._recent: deque[_Sent] = deque(maxlen=codec.thread_count)

    def frames(self, ticks: Ticks) -> Iterator[Frame]:
        """At least the frames that `ticks` takes, and any that had to be decoded for them."""
        steps = mark_wanted(self._packets, ticks)
        if not self._decodes_all:
            steps = drop_unneeded(steps, self._codec)
        for number, step in enumerate(steps):
            if number and step.group.follows_skip and step.group is not self._recent[-1].group:
                yield from self._decode(None)
                self._codec.flush_buffers()
                self._recent.clear()
            yield from self._decode(self._prepare(step, number))
        yield from self._decode(None)
        self._note_missing(self._packets.end_s)

    def _prepare(self, step: Step, number: int) -> VideoPacket:
        sent = self._unanswered[number] = _Sent(step.time_s, step.group, bool(step.wanted))
        self._recent.append(sent)
        if self._video.stamped_in_file_order:
            self._in_file_order.append(sent)
        self._codec.skip_frame = "DEFAULT" if step.wanted or self._decodes_all else "NONREF"
        # The decoder passes this through untouched, so each frame names its own packet.
        step.packet.pts, step.packet.dts = number, None
        return step.packet

    def _decode(self, packet: "VideoPacket | None") -> Iterator[Frame]:
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            # With threads, an error surfaces a few packets late.
            for suspect in self._recent:
                self._damage.note(suspect.group, suspect.time_s)
            return
        for decoded in frames:
            if decoded.pts is None or (sent := self._place(decoded.pts, decoded.key_frame)) is None:
                continue
            if decoded.is_corrupt or decoded.decode_error_flags:
                self._damage.note(sent.group, sent.time_s)
            elif sent.time_s >= self._packets.start_s and not self._damage.covers(sent.time_s):
                yield Frame(sent.time_s, decoded, self._pixel_aspect(), self._converter)

    def _place(self, number: int, is_keyframe: bool) -> _Sent | None:
        """The packet whose time belongs to the frame that packet `number` gave."""
        sent = self._unanswered.pop(number, None)
        if sent is None:
            return None
        if not self._video.stamped_in_file_order:
            self._note_missing(sent.time_s)
            return sent
        if is_keyframe:
            # Packets before a keyframe that gave no frame by now never will, and their times go.
            for lost in [other for other in self._unanswered if other < number]:
                del self._unanswered[lost]
                self._in_file_order.popleft()
        return self._in_file_order.popleft()

    def _note_missing(self, now_s: float) -> None:
        """A decoder that has lost its references may give nothing, and no error either."""
        for number, sent in list(self._unanswered.items()):
            if sent.time_s < now_s - 0.25:
                del self._unanswered[number]
                if sent.wanted:
                    self._damage.note(Group(sent.time_s, now_s), sent.time_s, now_s)

    def _pixel_aspect(self) -> float:
        stated = [self._video.stream.sample_aspect_ratio, self._codec.sample_aspect_ratio]
        if self._video.is_broadcast:
            # Here it is only the first frame's, and may change with the size.
            stated.reverse()
        return next((float(ratio) for ratio in stated if ratio and 0.25 <= ratio <= 4), 1.0)
