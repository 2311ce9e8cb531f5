"""Every setting, once. Each is read from the environment as `LAPSIGHT_<NAME>`."""

from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path
from pydantic import Field, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LAPSIGHT_", env_ignore_empty=True)

    model: Path | None = None
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    cpu_precision: Literal["int8", "float32"] = "int8"
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("lapsight"))

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)

    max_picture_bytes: PositiveInt = 128 * 2**20
    max_pixels: PositiveInt = 50_000_000
    max_waiting_frames: PositiveInt = 64
