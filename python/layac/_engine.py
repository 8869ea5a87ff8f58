"""Running jobs for any number of threads and event loops.

A lone call computes on its own thread. Whatever is concurrent goes to a worker, whose context batches it.
Python raises Ctrl-C only on the main thread, which never holds another caller's job, so none can be lost.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from ctypes import byref, c_char_p, c_size_t, c_void_p
from queue import Empty, SimpleQueue
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from ._library import Handle, create, fail, lib, reset_after_fork, take_cause

T = TypeVar("T")
WORKER_IDLE_SECONDS = 60
_FIRST = c_size_t(0)


class Target(NamedTuple):
    """What a job is created with. Jobs hold on to it, so an agent can change to another under them."""

    model: Handle | None
    options: Any  # A reference to a JobOptions.
    owners: object  # Of whatever the options point at.


class Job:
    __slots__ = ("cancelled", "cause", "ended", "error", "handle", "on_end", "request", "started", "target")

    def __init__(self, target: Target, request: bytes) -> None:
        self.target = target
        self.request = request
        self.handle = Handle(lib.job_free)
        self.on_end: Callable[[], object] | None = None
        self.error: BaseException | None = None  # A refusal, met by the worker.
        self.cause: BaseException | None = None  # What a custom kernel raised.
        self.cancelled = False
        self.started = self.ended = perf_counter()

    def enter(self, context: Handle) -> None:
        request, (model, options, _), handle = self.request, self.target, self.handle
        status = lib.job_create(model, request, c_size_t(len(request)), options, byref(handle))
        if status or (status := lib.context_submit(context, handle)):
            fail(status)
        if self.cancelled:
            lib.job_cancel(handle)

    def cancel(self) -> None:
        self.cancelled = True
        lib.job_cancel(self.handle)

    def finish(self, warn: Callable[[str], object]) -> bytes:
        """The response of a job that has ended."""
        if self.error:
            raise self.error
        response = c_char_p()
        if status := lib.job_result(self.handle, byref(response), None):
            fail(status, self.cause)
        _tell_warnings(self.handle, warn)
        return response.value or b""

    def end(self) -> None:
        self.ended = perf_counter()
        on_end, self.on_end = self.on_end, None
        if on_end:
            on_end()


def _tell_warnings(job: c_void_p, warn: Callable[[str], object]) -> None:
    index = c_size_t()
    while sentence := lib.job_warning(job, index):
        warn(sentence.decode(errors="replace"))
        index.value += 1


def new_context() -> Handle:
    return create(lib.context_create, lib.context_free, None)


class Engine:
    def __init__(self) -> None:
        # Where a step may call Python, it must not run on the main thread: see _library.Task.
        self.calls_python = False
        self._after_fork()
        reset_after_fork(self)

    def _after_fork(self) -> None:
        job, response = c_void_p(), c_char_p()
        # All that a lone call needs. Taking the only item is the lock on it.
        self._idle = [(new_context(), c_size_t(), job, byref(job), response, byref(response))]
        self._worker = _Worker()

    def answer(self, target: Target, request: bytes, warn: Callable[[str], object]) -> bytes:
        """Each `predict` pays for this, with caches that the model has emptied. So it makes no object."""
        idle = self._idle
        try:
            lone = None if self.calls_python or self._worker.is_busy else idle.pop()
        except IndexError:
            lone = None
        if lone is None:
            [(queued, _)] = self.run_many([(Job(target, request), None)], 1)
            return queued.finish(warn)
        context, size, job, at_job, response, at_response = lone
        try:
            size.value = len(request)
            status = lib.job_create(target[0], request, size, target[1], at_job)
            if status or (status := lib.context_submit(context, job)):
                fail(status)
            while lib.context_step(context):
                pass
            if status := lib.job_result(job, at_response, None):
                fail(status)
            if lib.job_warning(job, _FIRST):
                _tell_warnings(job, warn)
            return response.value or b""
        finally:
            lib.job_free(job)  # It also leaves the context.
            job.value = None
            idle.append(lone)

    def run_many(self, jobs: Iterable[tuple[Job, T]], in_flight: int) -> Generator[tuple[Job, T], None, None]:
        """Gives each job, with its tag, in order as they end. Closing it cancels the rest."""
        waiting: deque[tuple[threading.Lock, tuple[Job, T]]] = deque()

        def take() -> tuple[Job, T]:
            waiting[0][0].acquire()
            return waiting.popleft()[1]

        try:
            for item in jobs:
                ended = threading.Lock()
                ended.acquire()
                waiting.append((ended, item))
                self._worker.submit(item[0], ended.release)
                if len(waiting) >= in_flight:
                    yield take()
            while waiting:
                yield take()
        finally:
            for _, (job, _) in waiting:
                job.cancel()

    async def run_async(self, job: Job) -> None:
        import asyncio

        loop = asyncio.get_running_loop()
        ended = asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(ended.set)

        try:
            self._worker.submit(job, wake)
            await ended.wait()
        except BaseException:
            job.cancel()
            raise


class _Worker:
    """A thread that starts with the first job, and ends when none has come for a while."""

    def __init__(self) -> None:
        self.is_busy = False
        self._inbox: SimpleQueue[Job] = SimpleQueue()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def submit(self, job: Job, on_end: Callable[[], object]) -> None:
        job.on_end = on_end
        with self._lock:
            self._inbox.put(job)
            if not self._thread or not self._thread.is_alive():
                self._thread = threading.Thread(
                    target=self._serve, args=(new_context(),), name="layac-worker", daemon=True
                )
                self._thread.start()

    def _serve(self, context: Handle) -> None:
        while True:
            try:
                self._drain(context, [self._inbox.get(timeout=WORKER_IDLE_SECONDS)])
            except Empty:
                with self._lock:
                    if self._inbox.empty():
                        self._thread = None
                        return

    def _drain(self, context: Handle, arrived: list[Job]) -> None:
        running: dict[int | None, Job] = {}
        self.is_busy = True
        while arrived or running:
            arrived += self._take_inbox()
            self._admit(context, arrived, running)
            arrived.clear()
            lib.context_step(context)
            cause = take_cause()
            while address := lib.context_next(context):
                self.is_busy = len(running) > 1  # Before its caller wakes, and calls again.
                running[address].cause = cause
                running.pop(address).end()
        self.is_busy = False

    def _take_inbox(self) -> list[Job]:
        jobs = []
        with suppress(Empty):
            for _ in range(self._inbox.qsize()):
                jobs.append(self._inbox.get_nowait())
        return jobs

    @staticmethod
    def _admit(context: Handle, jobs: list[Job], running: dict[int | None, Job]) -> None:
        for job in jobs:
            try:
                job.enter(context)
                running[job.handle.value] = job
            except BaseException as error:
                job.error = error
                job.end()
