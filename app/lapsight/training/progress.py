"""Progress bars and remarks. They go to standard error, which leaves the output to `--json`."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

Item = TypeVar("Item")


def plain_console(stderr: bool = False) -> Console:
    """Class and video names are the user's text, so nothing in them is read as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def remark(text: str) -> None:
    plain_console(stderr=True).print(text, soft_wrap=True)


def progress_bar() -> Progress:
    title = TextColumn("{task.description}", markup=False)
    columns = (title, MofNCompleteColumn(), *Progress.get_default_columns()[1:])
    return Progress(*columns, console=plain_console(stderr=True), refresh_per_second=1)


def tracked(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    with progress_bar() as bar:
        yield from bar.track(items, total, description=description)
