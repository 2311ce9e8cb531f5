"""`lapsight pack`"""

from pathlib import Path
from typing import Annotated

import typer


def pack(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    model: Annotated[Path | None, typer.Option(help="A bundle other than the default.")] = None,
) -> None:
    """Copy a bundle with its backbone, for a machine that has no network."""
    from lapsight.network.bundle import Bundle
    from lapsight.settings import Settings

    bundle = Bundle.open(model or Settings().model)
    bundle.pack(folder)
    typer.echo(f"Packed {bundle.id}. Copy {folder} over and name it in LAPSIGHT_MODEL.")
