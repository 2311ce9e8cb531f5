"""What a bundle knows of the order and length of phases."""

from pydantic import BaseModel


class PhaseStatistics(BaseModel):
    videos: list[str]
    """The operations whose label sequences were counted."""
