"""Progress bars and remarks. They go to standard error, which leaves the output to `--json`."""

from collections.abc import Iterable, Iterator
from operator import length_hint
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID, TextColumn

Item = TypeVar("Item")
_LINE_EVERY_S = 60


def plain_console(stderr: bool = False) -> Console:
    """Class and video names are the user's text, so nothing in them is read as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def remark(text: str) -> None:
    plain_console(stderr=True).print(text, soft_wrap=True)


class _Bar(Progress):
    """In a log file, where a bar can't be redrawn, it writes a line now and then."""

    _written_s = 0.0

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        super().advance(task_id, advance)
        elapsed_s = self.tasks[0].elapsed or 0
        if not self.console.is_terminal and elapsed_s - self._written_s > _LINE_EVERY_S:
            self._written_s = elapsed_s
            self.console.print(self.get_renderable())


def progress_bar() -> Progress:
    title = TextColumn("{task.description}", markup=False)
    columns = (title, MofNCompleteColumn(), *Progress.get_default_columns()[1:])
    return _Bar(*columns, console=plain_console(stderr=True), refresh_per_second=1)


def tracked(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    with progress_bar() as bar:
        task = bar.add_task(description, total=total or length_hint(items))
        for item in items:
            yield item
            bar.advance(task)
