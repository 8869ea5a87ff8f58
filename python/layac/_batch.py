"""Feeding many states to the engine, a few jobs ahead of the results."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from itertools import islice, zip_longest
from queue import SimpleQueue
from time import perf_counter
from typing import Any

from . import _messages, _native
from ._codec import Json, Keys, check_count, each_state, encode, restore_keys
from ._setup import Prepared

ROWS_IN_FLIGHT = 256
JOBS_IN_FLIGHT = 4  # Of a batch whose rows share their questions.


def is_shared(questions: object) -> bool:
    return isinstance(questions, Mapping | str) or not isinstance(questions, Iterable)


def split(states: Iterable[Any], questions: Any, size: int) -> Iterator[tuple[list[Any], Any]]:
    """Parts of `size` states, each with the questions for all of them, or else a list of those for each."""
    each = each_state(states)
    while part := list(islice(each, size)) if is_shared(questions) else None:
        yield part, questions
    rows = iter(()) if is_shared(questions) else zip_longest(each, questions, fillvalue=...)
    while part := list(islice(rows, size)):
        if part[-1][0] is ... or part[-1][1] is ...:
            raise ValueError("give one dict of questions for all states, or as many as there are states")
        yield [row[0] for row in part], [row[1] for row in part]


def run(
    prepare: Callable[[Any], Prepared],
    states: Iterable[Any],
    questions: Any,
    batch_size: int | None,
    latency: bool,
) -> Generator[Json, None, None]:
    """The result of each state, in order. Closing it cancels the rest."""
    in_flight = check_count("batch_size", batch_size or ROWS_IN_FLIGHT)
    # Rows that share a job have no time of their own.
    size = max(1, in_flight // JOBS_IN_FLIGHT) if is_shared(questions) and not latency else 1
    jobs: deque[tuple[_native.Job, Keys | None, SimpleQueue[float]]] = deque()
    warn, done = _messages.warn_sparingly(), 0

    def submit(part: list[Any], asked: Any) -> None:
        try:
            query, keys = prepare(asked if is_shared(questions) else asked[0])
        except ValueError as error:
            error.args = error.args if is_shared(questions) else (f"{error} (in the row {done + len(jobs)})",)
            raise
        took: SimpleQueue[float] = SimpleQueue()
        start = perf_counter()
        on_done = (lambda: took.put(perf_counter() - start)) if latency else None
        texts = [state if type(state) is str else encode(state) for state in part]
        jobs.append((_native.submit(query, texts, on_done), keys, took))

    def take() -> Iterator[Json]:
        nonlocal done
        job, keys, took = jobs[0]
        for result in _native.finish(job, warn):
            if not isinstance(result, dict):
                result.args = (f"{result} (in the row {done})",)
                raise result
            if latency:
                result["latency_ms"] = took.get() * 1000
            yield restore_keys(result, keys) if keys else result
            done += 1
        jobs.popleft()

    try:
        for part, asked in split(states, questions, size):
            submit(part, asked)
            if len(jobs) >= in_flight // size:
                yield from take()
        while jobs:
            yield from take()
    finally:
        for job, _, _ in jobs:
            _native.cancel(job)
