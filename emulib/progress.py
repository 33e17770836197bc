"""Progress of long work. The library reports it, and whoever listens shows it."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Listener = Callable[[str, int, int], None]
"""Called with the work's label, the steps done and the steps in all."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def track(steps: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield each step, and report it once it is done."""
    listener = _listener.get() or (lambda *_: None)
    if total is None:
        steps = steps if isinstance(steps, Sized) else list(steps)
        total = len(steps)
    listener(label, 0, total)
    try:
        for done, step in enumerate(steps, 1):
            yield step
            listener(label, done, total)
    finally:
        listener(label, total, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the progress of the work inside this block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show a bar with the time left for each long step in this block, in a terminal or a notebook.

    Examples
    --------
    >>> with emulib.progress_bars():
    ...     data = emulib.generate("recipe.toml", path="data.nc")
    """
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress, TaskID

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bars: dict[str, TaskID] = {}
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=24 * 3600,  # one simulation can take hours
    ) as display:

        def show(label: str, done: int, total: int) -> None:
            if done < total:
                if label not in bars:
                    bars[label] = display.add_task(escape(label), total=total)
                display.update(bars[label], completed=done)
            elif label in bars:
                display.remove_task(bars.pop(label))

        with listening(show):
            yield
