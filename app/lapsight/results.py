"""The result types that the API, CLI, client and exports share."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

Localizer = Literal["trained", "attention"]
HeatmapForm = Literal["grid", "png", "none"]
Interval = Annotated[tuple[float, float], Field(description="Start and end, in seconds.")]


def _is_none(value: object) -> bool:
    return value is None


class FrameOptions(BaseModel):
    """How to analyse a frame."""

    localizer: Localizer = Field(
        "trained",
        description="`trained` uses the box head, where the bundle has one; "
        "`attention` finds boxes in the heat maps, as the tool paper does.",
    )
    heatmaps: HeatmapForm = Field("grid", description="The form in which heat maps come back.")
    threshold: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The probability from which a tool is present. The bundle sets the default.",
    )


class Tool(BaseModel):
    name: str
    probability: float
    present: bool


class Box(BaseModel):
    tool: str
    score: float
    xyxy: tuple[float, float, float, float] = Field(
        description="Left, top, right and bottom, in pixels of the upright picture."
    )


class Heatmap(BaseModel):
    """Where a present tool's evidence lies. It spans the whole picture."""

    tool: str
    grid: list[list[float]] | None = Field(
        default=None, exclude_if=_is_none, description="Rows of values from 0 to 1."
    )
    png: str | None = Field(
        default=None, exclude_if=_is_none, description="A grey PNG in base64; 255 stands for 1."
    )


class Phase(BaseModel):
    name: str
    probability: float
    probabilities: dict[str, float]


class Timings(BaseModel):
    """Milliseconds. `inference` to `boxes` are the tool paper's four stages."""

    decode: float = 0
    queue: float = 0
    inference: float = 0
    attention: float = 0
    masking: float = 0
    boxes: float = 0
    phase: float = 0
    total: float = 0


class FrameResult(BaseModel):
    model: str = Field(description="The bundle's name and the start of its checksum.")
    width: int
    height: int
    in_body: bool = Field(description="If false, no tool is present and there are no boxes.")
    tools: list[Tool] = Field(description="Every class, in the bundle's order.")
    boxes: list[Box]
    heatmaps: list[Heatmap] = Field(description="One for each present tool.")
    phase: Phase | None
    timings_ms: Timings


class PhaseSegment(BaseModel):
    name: str
    start_s: float
    end_s: float
    confidence: float


class ToolUse(BaseModel):
    name: str
    seconds: float
    intervals: list[Interval]


class Report(BaseModel):
    duration_s: float
    phases: list[PhaseSegment]
    tools: list[ToolUse]
    out_of_body: list[Interval]
    gaps: list[Interval] = Field(description="Damaged stretches that could not be decoded.")


class Job(BaseModel):
    id: str
    name: str
    created_at: datetime
    model: str
    status: Literal["queued", "running", "succeeded", "failed"]
    progress: float = Field(description="From 0 to 1.")
    error: str | None = None
    report: Report | None = None


class JobPage(BaseModel):
    items: list[Job] = Field(description="Newest first, without their reports.")
    next_cursor: str | None = Field(description="Pass it as `cursor` for the next page.")


class ModelInfo(BaseModel):
    model: str
    backbone: str
    input_size: tuple[int, int] = Field(description="Width and height.")
    tools: list[str]
    phases: list[str]
    localizers: list[Localizer]
    threshold: float
    trained_on: list[str]
    runtime: str
    device: str
    precision: str


class Problem(BaseModel):
    """An error, as RFC 9457 lays it out."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause and the way out.")
