"""Progress of a batch."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from time import monotonic
from typing import TypeVar

T = TypeVar("T")
Listener = Callable[[int, int | None], object]

WIDTH = 30


class Reporter:
    """True draws a bar on standard error. A function gets the rows done, and the total if that is known."""

    def __init__(self, progress: bool | Listener) -> None:
        self._progress, self._counts = progress, (0, 0)
        self._started_at = self._drawn_at = monotonic()

    def __call__(self, done: int, total: int | None) -> None:
        self._counts = done, total or 0
        if callable(self._progress):
            self._progress(done, total)
        elif monotonic() - self._drawn_at > 0.2:
            self._draw("")

    def __enter__(self) -> Reporter:
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("\n")

    def _draw(self, end: str) -> None:
        (done, total), self._drawn_at = self._counts, monotonic()
        text = f"[{'#' * (WIDTH * done // total):{WIDTH}}] {done:,} of {total:,}" if total else f"{done:,}"
        rate = done / max(self._drawn_at - self._started_at, 1e-9)
        if self._progress and not callable(self._progress):
            print(f"\r{text} rows, {rate:,.1f} a second ", end=end, file=sys.stderr, flush=True)


def reported(items: Iterable[T], total: int | None, progress: bool | Listener) -> Iterable[T]:
    def report() -> Iterator[T]:
        with Reporter(progress) as reporter:
            for done, item in enumerate(items, 1):
                reporter(done, total)
                yield item

    return report() if progress else items
