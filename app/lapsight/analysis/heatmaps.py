"""Grad-CAM over the view, as heat maps over the whole picture."""

import base64

import cv2
import numpy as np

from lapsight.arrays import Floats
from lapsight.media.view import View
from lapsight.results import Heatmap, HeatmapForm

_GRID_CELLS = 48
_PNG_PIXELS = 192


def normalise(grad_cam: Floats) -> Floats:
    """Scale each map of (..., rows, columns) to a peak of 1."""
    scaled: Floats = grad_cam / np.maximum(grad_cam.max((-2, -1), keepdims=True), 1e-12)
    return scaled


def to_heatmap(tool: str, heat: Floats, view: View, form: HeatmapForm) -> Heatmap:
    if form == "png":
        grey = (255 * _over_picture(heat, view, _PNG_PIXELS)).round().astype(np.uint8)
        return Heatmap(tool=tool, png=base64.b64encode(cv2.imencode(".png", grey)[1].data).decode())
    grid = _over_picture(heat, view, _GRID_CELLS).astype(np.float64).round(2)
    return Heatmap.model_construct(tool=tool, grid=grid.tolist())


def _over_picture(heat: Floats, view: View, longer_side: int) -> Floats:
    scale = longer_side / max(view.width, view.height)
    columns, rows = max(round(view.width * scale), 1), max(round(view.height * scale), 1)
    across, down = columns / view.width, rows / view.height
    left, top, right, bottom = (
        round(edge * step) for edge, step in zip(view.xyxy, (across, down) * 2, strict=True)
    )
    spread = np.zeros((rows, columns), np.float32)
    if right > left and bottom > top:
        spread[top:bottom, left:right] = cv2.resize(heat, (right - left, bottom - top))
    return normalise(spread)
