"""How far the runs have come, and the flag that stops them."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import event

from tabular_agents.experiments.plans.settings import Key


class Progress:
    """Shared with the threads of this process. Any other process gets a blank one, and is followed by its results."""

    def __init__(self, advance: Callable[[int], None] | None = None) -> None:
        self.stopped = False
        self._advance, self._reached, self._lock = advance, dict[Key, int](), threading.Lock()

    def reach(self, key: Key, episodes: int) -> None:
        if self._advance is not None:
            with self._lock:
                self._advance(episodes - self._reached.get(key, 0))
                self._reached[key] = episodes

    def __reduce__(self) -> tuple[Any, ...]:
        return Progress, ()


class _Compilations(event.Listener):
    """Hears of real compilations only: loading from the cache is no such event."""

    def __init__(self, announce: Callable[[bool], None]) -> None:
        self.announce, self.depth = announce, 0

    def on_start(self, event: Any) -> None:
        self.depth += 1
        self.announce(True)

    def on_end(self, event: Any) -> None:
        self.depth -= 1
        self.announce(self.depth > 0)


@contextlib.contextmanager
def progress_bar(episodes: int, doing: str) -> Iterator[Progress]:
    """A bar on the standard error stream. Where that is no terminal, it only says once that it is compiling."""
    from rich import console, progress

    screen = console.Console(stderr=True)
    bar = progress.Progress(console=screen, transient=True, disable=not (screen.is_terminal or screen.is_jupyter))
    task = bar.add_task(doing, total=episodes)
    notices = ["Compiling, once for each agent and installation"]

    def announce(compiling: bool) -> None:
        bar.update(task, description="Compiling (first use only)" if compiling else doing)
        if bar.disable and notices:
            screen.print(notices.pop())

    with bar, event.install_listener("numba:compile", _Compilations(announce)):
        yield Progress(lambda more: bar.advance(task, more))
