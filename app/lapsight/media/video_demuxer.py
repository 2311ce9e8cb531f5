"""One file's video packets with their own timestamps, and signs that some are missing."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import av

from lapsight.media.video_container import OpenVideo

VideoPacket: TypeAlias = "av.Packet[av.VideoStream]"
# These demuxers step over damage in silence. More than this between two packets is not framing.
_FRAMING_BYTES = {"matroska": 256, "avi": 256, "asf": 4096, "mpeg": 4096, "mpegts": 4096}
_LOSS_SHOWS_WITHIN = 4
"""Packets, since a parser holds some back."""
_MOST_READ_ERRORS = 1000


@dataclass(slots=True)
class Stamped:
    packet: VideoPacket
    time_s: float | None
    duration_s: float
    follows_lost_bytes: bool


class Demuxer:
    """Reads from the start and never seeks, since seeking is inexact in half the containers."""

    def __init__(self, video: OpenVideo, on_read: Callable[[int], None]) -> None:
        self._video, self._on_read = video, on_read
        self._usual_s = 1 / float(video.stream.guessed_rate or 25)
        self._read_until_s = 0.0
        self._read_to = self._read_errors = 0

    @property
    def was_cut(self) -> bool:
        """Known once everything has been read."""
        video, declared_s = self._video, self._video.declared_s or 0
        missing_s = declared_s - self._read_until_s
        if video.lacks_bytes or self._read_errors >= _MOST_READ_ERRORS:
            return True
        if missing_s <= max(0.5, 2 * self._usual_s):
            return False
        # AVI and WMV headers are often just wrong: believe them if bytes are left unread too.
        unread = 1 - self._read_to / video.size
        return video.demuxer in ("mov", "matroska") or unread > missing_s / declared_s / 2

    def __iter__(self) -> Iterator[Stamped]:
        stamped = self._stamped()
        return _without_borrowed_stamps(stamped) if self._video.demuxer == "mpeg" else stamped

    def _stamped(self) -> Iterator[Stamped]:
        tick_s = float(self._video.stream.time_base)
        for packet, is_suspect in self._packets():
            stamp = self._stamp(packet)
            duration_s = (packet.duration or 0) * tick_s or self._usual_s
            yield Stamped(packet, None if stamp is None else stamp * tick_s, duration_s, is_suspect)

    def _stamp(self, packet: VideoPacket) -> int | None:
        if self._video.demuxer == "avi" and packet.pos is not None:
            # AVI's demuxer counts chunks, so after damage only the index has the right time.
            index = self._video.stream.index_entries
            if place := bisect_right(index, packet.pos, key=lambda entry: entry.pos):
                entry = index[place - 1]
                if packet.pos - entry.pos <= 8:
                    packet.is_keyframe = entry.is_keyframe
                    return entry.timestamp
        return packet.dts if self._video.stamped_in_file_order or packet.pts is None else packet.pts

    def _packets(self) -> Iterator[tuple[VideoPacket, bool]]:
        framing = _FRAMING_BYTES.get(self._video.demuxer, math.inf)
        suspect_packets, allowed = 0, math.inf
        while self._read_errors < _MOST_READ_ERRORS:
            try:
                for packet in self._video.container.demux():
                    if not packet.size:
                        continue
                    # Packets that share a block share its position, or have none.
                    start = max(packet.pos or 0, self._read_to)
                    if start - self._read_to > allowed or packet.is_corrupt:
                        suspect_packets = _LOSS_SHOWS_WITHIN
                    self._read_to, allowed = start + packet.size, framing + packet.size / 16
                    if packet.pts is not None:
                        end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                        self._read_until_s = max(self._read_until_s, end)
                    self._on_read(self._read_to)
                    if packet.stream_index == self._video.stream.index:
                        yield packet, suspect_packets > 0  # type: ignore[misc]
                        suspect_packets -= 1
                return
            except av.FFmpegError:
                self._read_errors += 1
                suspect_packets = _LOSS_SHOWS_WITHIN


def _without_borrowed_stamps(stamped: Iterator[Stamped]) -> Iterator[Stamped]:
    """In MPEG-PS, a packet with no stamp of its own can be given that of the next one."""
    for each, following in itertools.pairwise(itertools.chain(stamped, [None])):
        assert each is not None
        if following is not None and following.time_s == each.time_s:
            each.time_s = None
        yield each
