"""Random changes that stand in for other scopes, cameras, lights and hospitals."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from lapsight.arrays import Floats, Pixels

_CORNERS = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])
_SEAM_WIDTH = 0.06


def move(
    rgb: Pixels,
    view_xyxy: tuple[float, ...],
    boxes: Floats | None,
    size: tuple[int, int],
    rng: np.random.Generator,
    may_turn: bool = True,
) -> tuple[Pixels, Floats | None]:
    """Zoom, turn and flip the view into `size`. Boxes come and go in fractions, unclipped."""
    # Without boxes there is no telling whether zooming in would lose a tool.
    zoom = np.exp(rng.uniform(-0.2, 0.05 if boxes is None else 0.3))
    scale = zoom * np.exp(rng.uniform(-0.1, 0.1, 2))
    scale *= np.where(rng.random(2) < (0.35, 0.08 * may_turn), -1, 1)
    if boxes is None:
        scale = scale.clip(-1.05, 1.05)
    angle = rng.normal(0, 0.12) * (rng.random() < 0.5)
    angle += np.pi / 2 * rng.choice([0, 1, -1], p=[0.9, 0.05, 0.05])
    angle *= may_turn
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = scale[:, None] * turn
    shift = rng.uniform(-1, 1, 2) * (np.abs(np.abs(scale) - 1) / 2 + 0.02)

    origin, extent = np.array(view_xyxy[:2]), np.subtract(view_xyxy[2:], view_xyxy[:2])
    linear = linear / extent
    offset = 0.5 + shift - linear @ (origin + extent / 2)
    source = np.array(rgb.shape[1::-1])
    to_pixels = np.array(size)[:, None] * linear / source
    # OpenCV counts from the centre of the first pixel.
    matrix = np.column_stack([to_pixels, size * offset + to_pixels.sum(1) / 2 - 0.5])
    moved = np.asarray(cv2.warpAffine(rgb, matrix, size), np.uint8)
    if boxes is None:
        return moved, None
    corners = boxes[:, _CORNERS] @ linear.T + offset
    edge_middles = (corners + np.roll(corners, 1, axis=1)) / 2
    # A turned box's corners overstate its tool, and the middles of its edges understate it.
    outline = (_bounds(corners) + _bounds(edge_middles)) / 2
    return moved, outline.astype(np.float32)


def _bounds(points: Floats) -> Floats:
    return np.concatenate([points.min(1), points.max(1)], axis=1)


def splice(left: Pixels, right: Pixels, seam: float) -> Pixels:
    """Two views side by side, blended where they meet at a fraction of the width."""
    across = np.linspace(0, 1, left.shape[1], dtype=np.float32)
    share = np.tile((0.5 + (across - seam) / _SEAM_WIDTH).clip(0, 1), (left.shape[0], 1))
    return np.asarray(cv2.blendLinear(left, right, 1 - share, share))


def degrade(rgb: Pixels, rng: np.random.Generator) -> Pixels:
    """Change colour, light, smoke, focus, the round mask and compression; nothing moves."""
    height, width = rgb.shape[:2]
    image: cv2.typing.MatLike = rgb
    if rng.random() < 0.85:
        image = _recolour(image, rng)
    if rng.random() < 0.15:
        haze = rng.uniform(0, 0.45) * (rng.random() < 0.5)
        density = np.float32(haze) + _clouds(image, rng) * np.float32(
            rng.uniform(0.2, 0.6) - haze / 3
        )
        image = _veil(image, rng.integers(130, 230), density)
    if rng.random() < 0.2:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.5), sigmaY=rng.uniform(0.4, 1.5))
    elif rng.random() < 0.2:
        amount = rng.uniform(0.2, 1)
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), 1), -amount, 0)
    if rng.random() < 0.2:
        mask = np.zeros((height, width), np.uint8)
        axes = (int(width * rng.uniform(0.52, 0.6)), int(height * rng.uniform(0.58, 0.9)))
        cv2.ellipse(mask, (width // 2, height // 2), axes, 0, 0, 360, (255,), -1)
        image = cv2.bitwise_and(image, image, mask=mask)
    if rng.random() < 0.25:
        jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])[1]
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return np.asarray(image)


def obscure(rgb: Pixels, rng: np.random.Generator) -> Pixels:
    """Spoil a view so badly that its tools may be lost. It is still inside the body."""
    match rng.integers(5):
        case 0:
            across, down = rng.uniform(1, 3) * rng.uniform(0.5, 1.3, 2)
            image = cv2.GaussianBlur(rgb, (0, 0), across, sigmaY=down)
        case 1:
            density = 0.2 * _clouds(rgb, rng) + np.float32(rng.uniform(0.2, 0.55))
            image = _veil(rgb, rng.integers(150, 250), density)
        case 2:
            density = (_clouds(rgb, rng) * np.float32(rng.uniform(1, 4)) - 0.3).clip(0, 0.75)
            image = _veil(rgb, (int(rng.integers(90, 180)), 10, 15), density)
        case 3:
            hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL)
            hsv[..., 0] += np.uint8(rng.integers(-20, 21) % 256)
            image = _recolour(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL), rng)
        case _:
            exposed = rgb * np.exp(rng.uniform(-1, 0.5)) + rng.normal(
                0, rng.uniform(0, 5), rgb.shape
            )
            image = exposed.clip(0, 255).astype(np.uint8)
    return np.asarray(image)


def _clouds(rgb: cv2.typing.MatLike, rng: np.random.Generator) -> Floats:
    return np.asarray(cv2.resize(rng.random((3, 4), np.float32), (rgb.shape[1], rgb.shape[0])))


def _veil(rgb: cv2.typing.MatLike, colour: ArrayLike, density: Floats) -> cv2.typing.MatLike:
    return cv2.blendLinear(rgb, np.full_like(rgb, colour), 1 - density, density)


def _recolour(rgb: cv2.typing.MatLike, rng: np.random.Generator) -> cv2.typing.MatLike:
    saturation = np.exp(rng.uniform(-0.4, 0.3))
    mixing = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.03, (3, 3))
    gains = np.exp(rng.uniform(-0.35, 0.3) + rng.uniform(-0.18, 0.18, 3))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.3, 0.25))
    return cv2.LUT(cv2.transform(rgb, gains[:, None] * mixing), curve.round().astype(np.uint8))
