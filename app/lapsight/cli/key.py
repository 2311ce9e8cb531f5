"""`lapsight key`"""

import re
import secrets
from typing import Annotated

import typer


def key(
    name: Annotated[str, typer.Argument(help="Who the key is for. Jobs belong to it.")],
) -> None:
    """Print a new entry for LAPSIGHT_API_KEYS."""
    from lapsight.api.keys import NAME_PATTERN

    if not re.fullmatch(NAME_PATTERN, name):
        raise typer.BadParameter("Use up to 64 letters, digits and . _ @ -", param_hint="NAME")
    print(f"{name}:{secrets.token_urlsafe(32)}")
