"""The tool paper's localizer: a heat map, Otsu's threshold, contours, filters and NMS."""

from dataclasses import dataclass

import cv2
import numpy as np

from lapsight.analysis.boxes import ScoredBox
from lapsight.arrays import Floats, Pixels
from lapsight.media.view import scope_mask
from lapsight.network.manifest import AttentionSpec

_SIZE = (112, 88)


@dataclass(frozen=True)
class MaskedHeat:
    heat: Pixels
    mask: Pixels


def mask_heat(heat: Floats, spec: AttentionSpec) -> MaskedHeat:
    """`heat` runs from 0 to 1 over the view."""
    upsampled = cv2.convertScaleAbs(cv2.resize(heat, _SIZE), alpha=255)
    mask = cv2.threshold(upsampled, 0, 255, cv2.THRESH_BINARY | cv2.THRESH_OTSU)[1]
    return MaskedHeat(np.asarray(upsampled), np.asarray(mask))


def find_boxes(
    masked: MaskedHeat, view_pixels: Pixels, spec: AttentionSpec, most: int | None
) -> list[ScoredBox]:
    edge = _edge_of_view(view_pixels) if spec.touch_edge else None
    rectangles, peaks = [], []
    for contour in cv2.findContours(masked.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        region = np.zeros_like(masked.mask)
        cv2.drawContours(region, [contour], 0, (255,), cv2.FILLED)
        if cv2.countNonZero(region) < spec.min_area * region.size:
            continue
        if edge is not None and not (region & edge).any():
            continue
        rectangles.append(cv2.boundingRect(contour))
        peaks.append(cv2.minMaxLoc(masked.heat, region)[1] / 255)
    kept = cv2.dnn.NMSBoxes(rectangles, peaks, spec.min_peak, spec.nms_iou)
    found = []
    for index in list(kept)[:most]:
        left, top, width, height = rectangles[index]
        xyxy = np.array([left, top, left + width, top + height], np.float32)
        found.append((peaks[index], xyxy / np.array(_SIZE * 2, np.float32)))
    return found


def _edge_of_view(view_pixels: Pixels) -> Pixels:
    """The rim of the scope's round view, and all that lies outside it."""
    kernel = np.ones((7, 7), np.uint8)
    return ~np.asarray(cv2.erode(scope_mask(view_pixels, _SIZE), kernel, borderValue=(0,)))
