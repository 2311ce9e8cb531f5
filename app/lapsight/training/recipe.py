"""A recipe: the network to build, and the stages that train it."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from lapsight.errors import InputError
from lapsight.network.manifest import Architecture, PhaseVariant, Section

_BUILT_IN = Path(__file__).with_name("recipes")
_MOST_ANCESTORS = 8


class LossWeights(Section):
    presence: NonNegativeFloat = 0
    absence: NonNegativeFloat = 0
    """Holds every cell of an absent tool's class map down, not only its highest."""
    area: NonNegativeFloat = 0
    """Keeps a present tool's class map small, in the second half of the stage."""
    boxes: NonNegativeFloat = 0
    focus: NonNegativeFloat = 0
    """Teaches the backbone's focus where the tools are."""
    phase: NonNegativeFloat = 0
    contrastive: NonNegativeFloat = 0
    backbone_phase: NonNegativeFloat = 0
    """Of a linear layer on the phase backbone's CLS token, which is then thrown away."""


class Stage(Section):
    name: str
    learning_rates: dict[str, PositiveFloat] = Field(min_length=1)
    """For each part of the network that learns, by the start of its parameters' names."""
    losses: LossWeights
    epochs: PositiveFloat
    batch_size: PositiveInt
    runs: PositiveInt = 1
    """Run the stage this often from the same start, and go on from the mean of the weights."""
    min_steps: PositiveInt = 1
    """So that a small dataset is not left half learnt."""
    max_steps: PositiveInt | None = None
    optimizer: Literal["adam", "sgd"] = "adam"
    weight_decay: NonNegativeFloat = 0
    warmup_steps: NonNegativeInt = 0
    warmup_epochs: NonNegativeFloat = 0
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    final_rate: NonNegativeFloat = 0
    """The fraction of each learning rate that the schedule ends at."""
    max_gradient_norm: PositiveFloat | None = None
    class_weights: bool = False
    """Weigh each tool's loss by N / (K * n_k), as the tool paper does."""
    first_pooled_share: float = Field(0, ge=0, le=1)
    """Pool this much of each class map at first, so that it does not settle on a chance spot."""
    inward_pull: NonNegativeFloat = 0
    """Prefer a present tool's cells near the view's centre: of a tool, that end is the tip."""
    phase_smoothing: float = Field(0, ge=0, le=1)
    augment: bool = False
    turn: bool = True
    """Whether augmenting also turns the view. A turned box fits its tool less well."""
    splice: float = Field(0, ge=0, le=1)
    """The share of augmented views whose one side is another frame's, from the same phase."""
    every_patch: bool = False
    """Leave the backbone's focus out. A later stage must then train it."""
    box_shape_weight: PositiveFloat = 1
    """How much more a box's outline counts than the other box losses."""
    balance: bool = False
    """Draw frames of short operations, short phases and rare tools more often."""
    hold_out: list[str] = Field(default_factory=list)
    """Videos that this stage leaves out, so that probabilities can be calibrated on them."""

    @property
    def parts(self) -> set[str]:
        return {name.partition(".")[0] for name in self.learning_rates}

    def without(self, parts: set[str], losses: set[str]) -> "Stage | None":
        """None if that leaves it nothing to learn."""
        rates = {n: r for n, r in self.learning_rates.items() if n.partition(".")[0] not in parts}
        weights = {name: weight for name, weight in self.losses if name not in losses}
        if not rates or not any(weights.values()):
            return None
        return self.model_copy(update={"learning_rates": rates, "losses": LossWeights(**weights)})


class Recipe(Section):
    seed: int = Field(0, ge=0, lt=2**32)
    network: Architecture
    stages: list[Stage] = Field(min_length=1)
    ablations: list[PhaseVariant] = Field(default_factory=list)
    """Other phase models to train on the same backbones, and to test against this one."""
    tools: list[str] = Field(default_factory=list)
    phases: list[str] = Field(default_factory=list)
    """The class names, in order. If there are none, the labels define them."""
    text_model: str = "google-bert/bert-base-uncased"
    descriptions: dict[str, str] = Field(default_factory=dict)
    """A sentence for each tool or phase, by name, for the phase model's text side."""

    def uses(self, loss: str) -> bool:
        return any(getattr(stage.losses, loss) for stage in self.stages)

    @model_validator(mode="after")
    def _trains_what_it_builds(self) -> Self:
        """Or a bundle would answer from random weights."""
        parts = set().union(*(stage.parts for stage in self.stages))
        if "tool_head" not in parts or not self.uses("presence"):
            raise ValueError("a stage must train tool_head with a presence loss")
        if self.network.has_box_head != self.uses("boxes"):
            raise ValueError("network.tool_head.boxes and a boxes loss need each other")
        if (self.network.phase_model is None) == ("phase_model" in parts and self.uses("phase")):
            raise ValueError("network.phase_model needs a stage that trains it with a phase loss")
        if not all(any(dict(stage.losses).values()) for stage in self.stages):
            raise ValueError("each stage needs a loss")
        return self

    @model_validator(mode="after")
    def _trains_its_focus(self) -> Self:
        focus, phase = self.network.backbone.focus, self.network.phase_model
        is_taught = self.uses("boxes") and any(
            stage.losses.focus and "backbone" in stage.parts and not stage.every_patch
            for stage in self.stages
        )
        if focus and focus.share < 1 and (not is_taught or self.stages[-1].every_patch):
            raise ValueError(
                "network.backbone.focus needs boxes, a stage that trains backbone with a focus "
                "loss, and no every_patch in the last stage; a share of 1 turns it off"
            )
        if phase and phase.backbone and phase.backbone.focus:
            raise ValueError("only the tool backbone can have a focus")
        return self


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUILT_IN.glob("*.toml"))}


def read_recipe(name: str) -> Recipe:
    """`name` is a built-in recipe or the path of a TOML file."""
    try:
        return Recipe.model_validate(_read_fields(name, Path(), _MOST_ANCESTORS))
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        raise InputError(f"{name} is not a valid recipe. {'; '.join(problems)}.") from error


def _read_fields(name: str, folder: Path, ancestors: int) -> dict[str, Any]:
    built_in = built_in_recipes()
    path = built_in.get(name, folder / name)
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"There is no recipe {name!r}. Name a TOML file or one of: {', '.join(built_in)}."
        ) from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not UTF-8 TOML: {error}") from error
    if (parent := fields.pop("extends", None)) is None:
        return fields
    if not ancestors:
        raise InputError(f"{path} extends itself. Name another recipe in `extends`.")
    merged: dict[str, Any] = _merge(_read_fields(str(parent), path.parent, ancestors - 1), fields)
    return merged


def _merge(old: Any, new: Any) -> Any:
    """Tables are merged key by key, and stages by name. Anything else is replaced."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merge(old.get(key), value) for key, value in new.items()}
    if _are_stages(old) and _are_stages(new):
        by_name = ({stage["name"]: stage for stage in stages} for stages in (old, new))
        return list(_merge(*by_name).values())
    return new


def _are_stages(value: Any) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in value)
