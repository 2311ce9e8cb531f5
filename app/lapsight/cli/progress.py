"""Progress bars on standard error, which leave standard output to the results."""

from collections.abc import Callable

from rich.console import Console
from rich.progress import Progress


def progress_bars(shown: bool = True) -> Progress:
    console = Console(stderr=True)
    hidden = not (shown and console.is_terminal)
    return Progress(console=console, transient=True, redirect_stdout=False, disable=hidden)


def replace_bar(bars: Progress, label: str) -> Callable[[float], None]:
    """Returns what moves the new bar, from 0 to 1."""
    for finished in bars.task_ids:
        bars.remove_task(finished)
    task = bars.add_task(label, total=1)
    return lambda fraction: bars.update(task, completed=fraction)
