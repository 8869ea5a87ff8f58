"""Hooks: code of your own that runs around each prediction, as in upstream."""

from __future__ import annotations

import contextvars
import math
import os
import threading
import warnings
import weakref
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from time import perf_counter
from typing import TYPE_CHECKING, Any

from ._codec import Json

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from typing_extensions import Self

HOOK_EVENTS = ("on_predict_start", "on_predict_end", "on_route", "on_load", "on_evict", "on_error")
KEYWORDS = frozenset({"hooks", "on_predict_start", "on_predict_end", "hooks_raise", "hooks_timeout"})


class PredictContext:
    """One call, as its hooks see it.

    `on_predict_start` may change `states`, `questions`, `max_len` and `head_max_len`, `on_predict_end` may
    change `results`, and `on_route` may replace `decision`.
    """

    def __init__(self, states: Any, questions: Any, **members: Any) -> None:
        self.states: list[Any] = states
        self.questions: Any = questions
        self.run_id = os.urandom(16).hex()
        self.results: list[Json] | None = None
        self.decision: Json | None = None
        self.model: str | None = None
        self.agent: Any = None
        self.router: Any = None
        self.max_len: int | None = None
        self.head_max_len: int | None = None
        self.usage: dict[str, int] | None = None
        self.started_at = perf_counter()
        self.elapsed_ms: float | None = None
        self.error: BaseException | None = None
        if unknown := members.keys() - vars(self).keys():
            raise TypeError(f"a PredictContext has no {min(unknown)!r}")
        vars(self).update(members)

    def skip(self, results: list[Json]) -> None:
        """Answers the call from a start hook, so that the model does not run."""
        if len(results) != len(self.states):
            raise ValueError(f"skip() got {len(results)} results for {len(self.states)} states")
        self.results = results


class BaseHook:
    """A hook is any object with some of these methods, which may be coroutines. These do nothing."""

    def on_predict_start(self, ctx: PredictContext) -> Any: ...
    def on_predict_end(self, ctx: PredictContext) -> Any: ...
    def on_route(self, ctx: PredictContext) -> Any: ...
    def on_load(self, ctx: PredictContext) -> Any: ...
    def on_evict(self, ctx: PredictContext) -> Any: ...
    def on_error(self, ctx: PredictContext) -> Any: ...


Hook = BaseHook
PredictHook = Callable[[PredictContext], object]
Functions = PredictHook | Sequence[PredictHook] | None


class AsyncHook:
    """Runs the coroutines of `hook` on `loop`, which must be running on another thread than the call."""

    def __init__(self, hook: object, loop: AbstractEventLoop | None = None) -> None:
        self.hook, self.loop = _checked(hook), loop

    def __getattr__(self, event: str) -> PredictHook:
        if event not in HOOK_EVENTS:
            raise AttributeError(event)
        method = getattr(self.hook, event)
        return lambda ctx: _settle(method(ctx), self.loop)


class _FunctionHook:
    def __init__(self, event: str, function: object) -> None:
        setattr(self, event, function)


def _checked(hook: Any) -> Any:
    methods = [method for event in HOOK_EVENTS if (method := getattr(hook, event, None)) is not None]
    if isinstance(hook, type):
        raise TypeError(f"the hook {hook.__name__} is a class; give an instance of it")
    if not methods or not all(map(callable, methods)):
        raise TypeError(
            f"a hook needs some of the methods {', '.join(HOOK_EVENTS)}; "
            "a plain function goes in on_predict_start= or on_predict_end="
        )
    return hook


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _gather(hooks: object = None, start: Functions = None, end: Functions = None) -> list[Any]:
    found = _listed(hooks)
    found += [_FunctionHook("on_predict_start", function) for function in _listed(start)]
    found += [_FunctionHook("on_predict_end", function) for function in _listed(end)]
    return [_checked(hook) for hook in found]


# ---- The process's hooks ----

defaults: list[Any] = []

# A router runs the defaults itself, so the agent that it calls must not.
within_router = contextvars.ContextVar("within_router", default=False)


def default_hooks() -> list[Any]:
    return defaults.copy()


def set_default_hooks(
    hooks: object = None, on_predict_start: Functions = None, on_predict_end: Functions = None
) -> None:
    """Sets the hooks that run first, for every agent and router."""
    defaults[:] = _gather(hooks, on_predict_start, on_predict_end)


def add_default_hook(hook: object) -> None:
    defaults.extend(_gather(hook))


def clear_default_hooks() -> None:
    defaults.clear()


# ---- Running them ----


def _on_thread(call: Callable[[], object], timeout: float | None) -> None:
    from concurrent.futures import Future, wait

    outcome: Future[object] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    run = contextvars.copy_context().run
    threading.Thread(target=run, args=(work,), name="layac-hook", daemon=True).start()
    if not wait([outcome], timeout).done:
        raise TimeoutError(f"a hook took over {timeout} seconds")
    outcome.result()


def _settle(result: object, loop: AbstractEventLoop | None = None) -> None:
    """Waits for what a hook returned, if that is awaitable."""
    if not isinstance(result, Awaitable):
        return
    import asyncio

    async def wait() -> None:
        await result

    if loop is None:
        _on_thread(lambda: asyncio.run(wait()), None)
    elif loop.is_running() and loop is not asyncio._get_running_loop():
        asyncio.run_coroutine_threadsafe(wait(), loop).result()
    else:
        raise ValueError("the loop of an AsyncHook must be running, on another thread than the call")


def _checked_timeout(seconds: float | None) -> float | None:
    if seconds is not None and (isinstance(seconds, bool) or not 0 < float(seconds) < math.inf):
        raise ValueError(f"hooks_timeout is {seconds!r}; give a number of seconds above 0")
    return None if seconds is None else float(seconds)


class Chain:
    """The hooks of one call. It takes their keywords out of `options`."""

    def __init__(self, owner: HookRegistry, options: dict[str, Any]) -> None:
        own = _gather(*(options.pop(key, None) for key in ("hooks", "on_predict_start", "on_predict_end")))
        self.hooks = [*(() if within_router.get() else defaults), *owner.hooks, *own]
        raises = options.pop("hooks_raise", None)
        self._raises = owner.hooks_raise if raises is None else raises
        self._timeout = _checked_timeout(options.pop("hooks_timeout", None)) or owner.hooks_timeout
        self._lock = nullcontext() if owner.hooks_concurrent else owner._hooks_turn

    def fire(self, event: str, ctx: PredictContext) -> None:
        for hook in self.hooks:
            try:
                if method := getattr(hook, event, None):
                    self._call(method, ctx)
            except Exception as error:
                if self._raises:
                    raise
                warnings.warn(f"{event} of {type(hook).__name__} failed: {error}", RuntimeWarning, 2)

    def _call(self, method: PredictHook, ctx: PredictContext) -> None:
        with self._lock:
            if self._timeout is None:
                _settle(method(ctx))
            else:
                _on_thread(lambda: _settle(method(ctx)), self._timeout)

    @contextmanager
    def around(self, contexts: list[PredictContext]) -> Iterator[None]:
        """Fires on_error if the body fails, and always on_predict_end. The body may add contexts."""
        try:
            yield
        except BaseException as error:
            for ctx in contexts:
                ctx.error = error
                for step in (lambda ctx: self.fire("on_error", ctx), self._end):
                    try:
                        step(ctx)
                    except Exception as second:  # It must not hide the first.
                        second.__context__, error.__context__ = None, second
            raise
        for ctx in contexts:
            self._end(ctx)

    def _end(self, ctx: PredictContext) -> None:
        ctx.elapsed_ms = (perf_counter() - ctx.started_at) * 1000
        if ctx.results is not None:
            usages = [result.get("usage") or {} for result in ctx.results]
            ctx.usage = {
                key: sum(it.get(key, 0) for it in usages) for key in ("input_tokens", "output_tokens")
            }
        self.fire("on_predict_end", ctx)


# A child of fork has none of the other threads, so it must replace the locks that they may have held.
_registries: weakref.WeakSet[HookRegistry] = weakref.WeakSet()


def _replace_locks() -> None:
    for registry in list(_registries):
        registry._after_fork()


os.register_at_fork(after_in_child=_replace_locks)


class HookRegistry:
    """The hooks that are installed on an agent or a router."""

    def __init__(
        self,
        hooks: object = None,
        on_predict_start: Functions = None,
        on_predict_end: Functions = None,
        hooks_raise: bool = True,
        hooks_concurrent: bool = True,
        hooks_timeout: float | None = None,
    ) -> None:
        self.hooks = _gather(hooks, on_predict_start, on_predict_end)
        self.hooks_raise = hooks_raise
        self.hooks_concurrent = hooks_concurrent
        self.hooks_timeout = _checked_timeout(hooks_timeout)
        HookRegistry._after_fork(self)
        _registries.add(self)

    def _after_fork(self) -> None:
        self._hooks_turn = threading.RLock()
        self._hooks_change = threading.Lock()

    def _has_hooks(self, options: Any) -> bool:
        return bool(self.hooks or defaults or (options and not KEYWORDS.isdisjoint(options)))

    def add_hook(self, hook: object) -> Self:
        with self._hooks_change:
            self.hooks = self.hooks + _gather(hook)
        return self

    def remove_hook(self, hook: object) -> bool:
        """Returns whether it was installed."""
        with self._hooks_change:
            before, self.hooks = self.hooks, [each for each in self.hooks if each is not hook]
            return len(self.hooks) < len(before)

    @contextmanager
    def hooks_installed(self, *hooks: object) -> Iterator[Self]:
        """Installs hooks for the length of a `with` block."""
        added = [hook for argument in hooks for hook in _gather(argument)]
        self.add_hook(added)
        try:
            yield self
        finally:
            with self._hooks_change:
                kept = self.hooks.copy()
                for hook in added:
                    if places := [place for place, each in enumerate(kept) if each is hook]:
                        del kept[places[-1]]
                self.hooks = kept
