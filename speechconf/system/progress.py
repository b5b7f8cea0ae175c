"""Messages and progress bars. They go to stderr, and bars appear on a terminal only."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

    from speechconf.results import Transcript


def note(message: str) -> None:
    with suppress(OSError):  # A full or closed log is no reason to give up the work.
        if _is_showing():
            _display().console.out(message, highlight=False)
        else:
            print(message, file=sys.stderr, flush=True)


def output(text: str) -> None:
    """Write a result to stdout at once. On a terminal that shows a bar, it goes on lines above the bar."""
    if not (_is_showing() and sys.stdout.isatty()):
        print(text, end="", flush=True)
    elif text.strip():
        _display().console.print(text.removesuffix("\n").lstrip(" "), markup=False, emoji=False, highlight=False)


def advancing(parts: Iterable["Transcript"], advance: Callable[[float], None]) -> Iterator["Transcript"]:
    """Pass on one recording's parts, and move a progress bar by the seconds that they cover."""
    done = 0.0
    for part in parts:
        advance(part.duration - done)
        done = part.duration
        yield part


def total_seconds(durations: Iterable[float | None]) -> float | None:
    known = list(durations)
    return None if None in known else sum(filter(None, known))


def _is_showing() -> bool:
    return sys.stderr.isatty() and _display().live.is_started


@cache
def _display() -> "Progress":
    """The one live display of the process, so that bars can nest."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TextColumn("{task.fields[count]}"),
        TimeRemainingColumn(),
        console=Console(file=sys.stderr),
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def bar(
    description: str, total: float | None, *, audio_time: bool = False, done: float = 0.0
) -> Iterator[Callable[..., None]]:
    """Show a bar, and give the function that advances it, and may set a status and a new total.

    `audio_time` shows h:mm:ss.
    """
    if not sys.stderr.isatty():
        yield lambda amount, status="", new_total=None: None
        return

    def show(amount: float) -> str:
        return str(timedelta(seconds=round(amount)) if audio_time else round(amount))

    def advance(amount: float, status: str = "", new_total: float | None = None) -> None:
        nonlocal done, total
        done, total = done + amount, new_total or total
        count = show(done) + (f" / {show(total)}" if total else "")
        display.update(task, completed=done, total=total, count=f"{count}, {status}" if status else count)

    display = _display()
    task = display.add_task(description, total=total, completed=int(done), count="")
    advance(0)
    display.start()
    try:
        yield advance
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()
