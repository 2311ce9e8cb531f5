"""Writes pictures as an MP4 that any browser plays and seeks in. It holds nothing but them."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.frame import PictureType

from lapsight.arrays import Pixels

_TICKS_PER_S = 90_000
_KEYFRAME_TICKS = 2 * _TICKS_PER_S
_X264 = (
    # The two tools that the fastest preset leaves out and that save the most for their time.
    "cabac=1:subme=1:keyint=infinite"
    # OpenCV converts with this matrix, and a player has to be told.
    ":colormatrix=smpte170m:colorprim=bt709:transfer=bt709"
)


def write_mp4(pictures: Iterable[tuple[float, Pixels]], duration_s: float, path: Path) -> None:
    """Pictures are RGB of one even size, each shown from its time until the next one's."""
    remaining = iter(pictures)
    first = next(remaining)
    with av.open(path, "w", format="mp4", options={"movflags": "+faststart"}) as container:
        options = {"preset": "ultrafast", "crf": "24", "forced-idr": "1", "x264-params": _X264}
        stream = container.add_stream("libx264", options=options)
        encoder = stream.cctx
        encoder.height, encoder.width = first[1].shape[:2]
        encoder.pix_fmt, encoder.thread_type = "yuv420p", "FRAME"
        stream.time_base = encoder.time_base = Fraction(1, _TICKS_PER_S)

        held: av.Packet[av.VideoStream] | None = None
        for frame in chain(_frames(chain([first], remaining)), [None]):
            # Each packet waits for the next, whose time is the end of its own.
            for packet in stream.encode(frame):
                if held:
                    held.duration = (packet.pts or 0) - (held.pts or 0)
                    container.mux(held)
                held = packet
        if held:
            held.duration = max(round(duration_s * _TICKS_PER_S) - (held.pts or 0), 1)
            container.mux(held)


def _frames(pictures: Iterable[tuple[float, Pixels]]) -> Iterable[av.VideoFrame]:
    ticks, next_keyframe = -1, 0
    for time_s, rgb in pictures:
        planes = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), np.uint8)
        frame = av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")
        ticks = max(round(time_s * _TICKS_PER_S), ticks + 1)
        frame.pts, frame.time_base = ticks, Fraction(1, _TICKS_PER_S)
        if ticks >= next_keyframe:
            frame.pict_type, next_keyframe = PictureType.I, ticks + _KEYFRAME_TICKS
        yield frame
