"""What a bundle knows of the order and length of phases, and of the tools used in them."""

from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator


class ReferenceOperation(BaseModel):
    first_phase: str
    last_phase: str
    seconds: dict[str, float]
    """For each phase that it has."""


class ChainState(BaseModel):
    """One part of a phase, with one set of tools in view. The chain takes a step each second."""

    phase: str
    tools: list[str] | None
    """None stands for every set that is too rare to have a state of its own."""
    share: PositiveFloat
    """Of all time."""
    first: NonNegativeFloat
    last: NonNegativeFloat
    """The shares of operations that begin and end in this state."""
    next: dict[NonNegativeInt, PositiveFloat]
    """The probability of each state, by its place in the list, one second later."""


class PhaseStatistics(BaseModel):
    videos: list[str]
    """The operations whose label sequences were counted."""
    operations: list[ReferenceOperation] = []
    states: list[ChainState] = []

    def check_classes(self, tools: list[str], phases: list[str]) -> None:
        for state in self.states:
            if state.phase not in phases or not set(state.tools or ()) <= set(tools):
                raise ValueError("phase_statistics names a phase or tool that the bundle lacks")

    @model_validator(mode="after")
    def _lead_to_known_states(self) -> "PhaseStatistics":
        if not all(state.next and max(state.next) < len(self.states) for state in self.states):
            raise ValueError("each state must lead on to states that are in the list")
        return self
