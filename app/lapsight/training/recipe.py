"""A recipe: the network to build, and the stages that train it."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError

from lapsight.errors import InputError
from lapsight.network.manifest import Architecture, Section

_BUILT_IN = Path(__file__).with_name("recipes")


class LossWeights(Section):
    presence: float = 0
    boxes: float = 0
    phase: float = 0
    contrastive: float = 0


class Stage(Section):
    name: str
    learning_rates: dict[str, PositiveFloat]
    """For each part of the network that learns, by the start of its parameters' names."""
    losses: LossWeights
    epochs: PositiveFloat
    batch_size: PositiveInt
    optimizer: Literal["adam", "sgd"] = "adam"
    weight_decay: float = 0
    warmup_steps: int = 0
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    final_rate: float = 0
    """The fraction of each learning rate that the schedule ends at."""
    max_gradient_norm: PositiveFloat | None = None
    class_weights: bool = False
    """Weigh each tool's loss by N / (K * n_k), as the tool paper does."""
    phase_smoothing: float = 0
    augment: bool = False
    balance: bool = False
    """Draw frames of short operations and of rare tools more often."""
    hold_out: list[str] = []
    """Videos that this stage leaves out, so that probabilities can be calibrated on them."""


class Recipe(Section):
    seed: int = 0
    network: Architecture
    stages: list[Stage] = Field(min_length=1)
    text_model: str = "google-bert/bert-base-uncased"
    descriptions: dict[str, str] = {}
    """A sentence for each tool or phase, by name, for the phase model's text side."""


def read_recipe(name: str) -> Recipe:
    """`name` is a built-in recipe or the path of a TOML file."""
    built_in = {path.stem: path for path in sorted(_BUILT_IN.glob("*.toml"))}
    path = built_in.get(name, Path(name))
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        raise InputError(
            f"There is no recipe {name!r}. Name a TOML file or one of: {', '.join(built_in)}."
        ) from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, ValidationError) as error:
        raise InputError(f"{path} is not a valid recipe: {error}") from error
