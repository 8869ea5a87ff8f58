"""The agent: one loaded model."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import closing
from functools import partial
from itertools import islice, zip_longest
from time import perf_counter
from typing import TYPE_CHECKING, Any

from . import _codec, errors
from ._codec import Json, Keys, Questions
from ._engine import Engine, Job, Target
from ._library import INFO, WARNING, log
from ._models import DEFAULT_MODEL, Opener, Path, Progress, name_source
from ._predictor import Options, Predictor, Settings, check_count, check_skipped, open_context, read_context
from ._progress import Listener, reported
from ._setup import TEMPERATURE_KEYS, Setup
from .hooks import Chain, Functions, defaults as default_hooks

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .teaching import Examples, Taught

_SETTINGS = frozenset(Settings.__annotations__)

# Upstream's ways to make PyTorch faster. They change no answer, so they are accepted and unused.
_SPEED_KEYWORDS = {
    "fast",
    "compile",
    "backend",
    "onnx_path",
    "compile_warmup",
    "compile_cache",
    "compile_mode",
}

ROWS_IN_FLIGHT = 256
JOBS_IN_FLIGHT = 4  # Of a batch whose rows share their questions.
WARNINGS_OF_A_BATCH = 20

_warn = partial(log, WARNING)


def _read_calibration(path: Path) -> Json:
    from .calibrate import read_file

    return read_file(path)


def refuse_vega(keyword: str, wanted: bool | None) -> None:
    if wanted:
        raise errors.ArgumentError(f"layac does not run Vega models; give {keyword}=False for Laya's")


class Device(str):
    """A device's name in layac, with the members that it would have in PyTorch."""

    @property
    def type(self) -> str:
        return "mps" if self == "mlx" else self.partition(":")[0]


class Agent(Predictor):
    """A model that answers questions. Any number of threads and event loops may share it.

    `model_id_or_path` is a folder, a quantized file, a name such as "starter", or a Hugging Face repository.
    The default is the published English model, or the one that `taught` needs.
    docs/python.md describes the other arguments.
    """

    def __init__(
        self,
        model_id_or_path: Path | None = None,
        device: object = None,
        token: str | None = None,
        subfolder: str | None = None,
        *,
        revision: str | None = None,
        expected_sha256: Mapping[str, str] | None = None,
        calibration: Path | None = None,
        lang_temperatures: Mapping[str, Json | None] | None = None,
        taught: Path | Taught | None = None,
        precision: str | None = None,
        threads: int = 0,
        kernels: str | Sequence[str] | None = None,
        embedder: Path | None = None,
        cache_dir: Path | None = None,
        progress: Progress | None = None,
        hooks: object = None,
        on_predict_start: Functions = None,
        on_predict_end: Functions = None,
        hooks_raise: bool = True,
        hooks_concurrent: bool = True,
        hooks_timeout: float | None = None,
        vegaml: bool | None = False,
        **speed: object,
    ) -> None:
        refuse_vega("vegaml", vegaml)
        if unknown := speed.keys() - _SPEED_KEYWORDS:
            raise TypeError(f"Agent() got an unexpected keyword argument {min(unknown)!r}")
        super().__init__(
            hooks, on_predict_start, on_predict_end, hooks_raise, hooks_concurrent, hooks_timeout
        )
        names = kernels if isinstance(kernels, str) else ",".join(kernels or ())
        if str(device).partition(":")[0] == "mps":  # As upstream, use the CPU if there is no Apple GPU.
            device = "auto" if sys.platform == "darwin" else "cpu"
        opener = Opener(device, precision, threads, names or None, cache_dir, token, progress)
        given = model_id_or_path is not None or subfolder or revision or expected_sha256
        self.model_id = self.model_id_or_path = os.fspath(
            DEFAULT_MODEL if model_id_or_path is None else model_id_or_path
        )
        self.subfolder = subfolder
        self._changing = threading.RLock()
        self._engine = Engine()
        self._engine.calls_python = opener != opener.for_embedders()
        source = name_source(self.model_id, subfolder, revision) if given else None
        fitted = None if calibration is None else _read_calibration(calibration)
        setup = Setup(opener, source, expected_sha256, embedder, taught, fitted)
        self.lang_temperatures = dict(lang_temperatures or {})
        self._current: Setup | None = setup.calibrated(fitted, self.lang_temperatures)
        log(INFO, f"loaded {self!r}")

    def _after_fork(self) -> None:
        super()._after_fork()
        self._changing = threading.RLock()
        if setup := getattr(self, "_current", None):
            setup.renew_registry()

    @property
    def _setup(self) -> Setup:
        if (setup := self._current) is None:
            raise RuntimeError("the agent is closed")
        return setup

    def close(self) -> None:
        """Frees the model, once the calls that are running have ended."""
        with self._changing:
            self._current = None

    def reload(
        self, model_id_or_path: Path | None = None, *, expected_sha256: Mapping[str, str] | None = None
    ) -> None:
        """Reads the weights and any taught file again, or changes to other weights.

        Calls that are running end on the old weights, and later ones get the new. A failure changes nothing.
        """
        with self._changing:
            calibration = self._setup.calibration
            setup = self._setup.reloaded(model_id_or_path, expected_sha256, calibration)
            self._current = setup.calibrated(calibration, self.lang_temperatures)
            if model_id_or_path is not None:
                self.model_id = self.model_id_or_path = os.fspath(model_id_or_path)
                self.subfolder = None
        log(INFO, f"reloaded {self!r}")

    @property
    def info(self) -> Json:
        """The model's shapes, budgets, device and precision, as `layac info` gives them."""
        return self._setup.describe()

    @property
    def device(self) -> Device:
        return Device(self.info["device"])

    def warmup(self, shapes: Iterable[tuple[int, int, int]] | None = None) -> float:
        """Runs a batch of each (rows, tokens, options), without hooks, and gives the seconds that it took."""
        start = perf_counter()
        for rows, tokens, options in [(1, 64, 3), (4, 128, 5)] if shapes is None else shapes:
            question = {"type": "choice", "instructions": "Which?", "criteria": list(range(options))}
            questions = None if self._setup.taught else {"warmup": question}
            list(self._batch(["a " * min(tokens, 128)] * rows, questions, None, None, False, {}))
        return perf_counter() - start

    @property
    def cfg(self) -> Json:
        """The checkpoint's rl_agent_config.json. A quantized file gives only budgets and temperatures.

        Its "max_len" and "head_max_len" may be changed, for the calls that set none.
        """
        with self._changing:
            return self._setup.lend_config()

    def __repr__(self) -> str:
        if not (setup := self._current) or not setup.pinned:
            return f"Agent({setup.taught if setup else 'closed'})"
        info = setup.describe()
        where = f"device={info['device']!r}, precision={info['precision']!r}"
        return f"Agent({self.model_id!r}, {where})"

    # ---- One state ----

    def predict(
        self,
        state: Any,
        questions: Questions | None = None,
        lang: str | None = None,
        **options: Unpack[Options],
    ) -> Json:
        """Answers questions about a state: {"model", "answers", "usage"}. See docs/requests.md."""
        setup = self._current
        has_extras = options or lang is not None or self.hooks or default_hooks
        if type(state) is str and type(questions) is dict and setup and not (has_extras or setup.lent_config):
            # The same as `_predict`, in fewer calls: each costs microseconds after a forward pass.
            texts, keys = _codec.with_text_keys(questions)
            request = _codec.encode({"state": state, "questions": texts})
            return _result(self._engine.answer(setup.usual_target, request, _warn), keys)
        if self._has_hooks(options):
            return self._with_hooks([state], questions, lang, dict(options), self._predict_each)[0]
        return self._predict(state, questions, lang, options)

    system_one = predict

    async def apredict(
        self,
        state: Any,
        questions: Questions | None = None,
        lang: str | None = None,
        **options: Unpack[Options],
    ) -> Json:
        """`predict`, without blocking the event loop. Concurrent calls are batched together."""
        if self._has_hooks(options):  # A hook may block.
            import asyncio

            return await asyncio.to_thread(lambda: self.predict(state, questions, lang, **options))
        job, keys = _job(self._setup, "state", _codec.check_state(state), questions, lang, options)
        await self._engine.run_async(job)
        return _result(job.finish(_warn), keys)

    def _predict(self, state: Any, questions: Questions | None, lang: str | None, options: Any) -> Json:
        state = state if type(state) is str else _codec.check_state(state)
        target, request, keys = _request(self._setup, "state", state, questions, lang, options)
        return _result(self._engine.answer(target, request, _warn), keys)

    def _predict_each(self, states: list[Any], questions: Any, lang: str | None, options: Json) -> list[Json]:
        return [self._predict(state, questions, lang, options) for state in states]

    def _with_hooks(
        self,
        states: list[Any],
        questions: Any,
        lang: str | None,
        options: Json,
        run: Callable[..., list[Json]],
    ) -> list[Json]:
        chain = Chain(self, options)
        ctx = open_context(states, questions, options, model=self.model_id, agent=self)
        with chain.around([ctx]):
            chain.fire("on_predict_start", ctx)
            if ctx.results is None:
                questions, options = read_context(ctx, options)
                ctx.results = run(ctx.states, questions, lang, options)
            else:
                check_skipped(ctx, options)
        return ctx.results

    # ---- Many states ----

    def predict_batch(
        self,
        states: Iterable[Any],
        questions: Questions | Iterable[Questions] | None = None,
        batch_size: int | None = None,
        lang: str | None = None,
        *,
        latency: bool = False,
        progress: bool | Listener = False,
        sort_by_length: bool = False,
        **options: Unpack[Options],
    ) -> list[Json]:
        """The result of each state, in order. `questions` is one dict for all, or one for each.

        At most `batch_size` states are in flight. With `latency`, a result has the `latency_ms` that it was.
        Batches have no padding, so `sort_by_length` changes nothing.
        """
        _codec.check_many(states)

        def run(states: Iterable[Any], questions: Any, lang: str | None, options: Any) -> list[Json]:
            total = len(states) if isinstance(states, Sized) else None
            with closing(self._batch(states, questions, batch_size, lang, latency, options)) as results:
                return list(reported(results, total, progress))

        if self._has_hooks(options):
            return self._with_hooks(list(states), questions, lang, dict(options), run)
        return run(states, questions, lang, options)

    def predict_iter(
        self,
        states: Iterable[Any],
        questions: Questions | Iterable[Questions] | None = None,
        batch_size: int | None = None,
        lang: str | None = None,
        *,
        latency: bool = False,
        **options: Unpack[Options],
    ) -> Iterator[Json]:
        """`predict_batch` as an iterator, for any number of states in bounded memory."""
        _codec.check_many(states)
        if not self._has_hooks(options):
            return self._batch(states, questions, batch_size, lang, latency, options)

        def in_parts(rows: Iterator[tuple[Any, Any]]) -> Iterator[Json]:
            while part := list(islice(rows, batch_size or ROWS_IN_FLIGHT)):
                some, sets = zip(*part, strict=True)
                own: Any = questions if _is_shared(questions) else list(sets)
                yield from self.predict_batch(some, own, batch_size, lang, latency=latency, **options)

        return in_parts(_rows(states, questions))

    def _batch(
        self,
        states: Iterable[Any],
        questions: Any,
        batch_size: int | None,
        lang: str | None,
        latency: bool,
        options: Any,
    ) -> Generator[Json, None, None]:
        setup = self._setup  # A reload does not split a batch between two models.
        in_flight = check_count("batch_size", batch_size or ROWS_IN_FLIGHT)
        jobs: Iterable[tuple[Job, Keys | None]]
        # Rows that share a job share the work on its questions, but have no time of their own.
        if shared := _is_shared(questions) and not latency:
            each, size = _codec.each_state(states), max(1, in_flight // JOBS_IN_FLIGHT)
            parts = iter(lambda: list(islice(each, size)), [])
            jobs = (_job(setup, "states", part, questions, lang, options) for part in parts)
        else:
            size = 1
            jobs = (_job(setup, "state", *row, lang, options) for row in _rows(states, questions))
        warn, done = _warn_sparingly(), 0
        with closing(self._engine.run_many(jobs, in_flight // size)) as ended:
            for job, keys in ended:
                try:
                    result = _result(job.finish(warn), keys)
                except errors.RequestError as error:
                    error.args = (f"{error} (in the {'rows from' if shared else 'row'} {done})",)
                    raise
                if latency:
                    result["latency_ms"] = (job.ended - job.started) * 1000
                yield from result["results"] if shared else [result]
                done += size

    # ---- Calibration ----

    @property
    def temperature(self) -> list[float]:
        """For choice, score and noul."""
        return list(self._setup.read_calibration()["temperature"])

    @property
    def temperature_by_options(self) -> dict[str, float]:
        return dict(self._setup.read_calibration().get("temperature_by_options") or {})

    @property
    def binning_map(self) -> Json | None:
        return self._setup.read_calibration().get("binning_map")

    @binning_map.setter
    def binning_map(self, bins: Json | None) -> None:
        self._recalibrate(binning_map=bins)

    def _recalibrate(self, whole: Json | None = None, **members: Any) -> None:
        with self._changing:
            calibration = self._setup.read_calibration() | members if whole is None else whole
            self._current = self._setup.calibrated(calibration, self.lang_temperatures)

    def calibrate(self, examples: Examples, questions: Questions | None = None, **options: Any) -> Json:
        """Fits temperatures, bins and thresholds as `layac calibrate` does, uses them, and gives the report.

        The arguments are those of `layac.teach`.
        """
        from .teaching import calibrate

        calibration, report = calibrate(self._setup, examples, questions, **options)
        self._recalibrate(calibration)
        return report

    def fit_temperatures(self, records: Iterable[Any], compute_ece: bool = False, seed: int = 0) -> Json:
        """Upstream's fit, to what `calibrate.records_from_labeled` gives. It replaces all temperatures."""
        from .calibrate import fit_temperatures

        fit = fit_temperatures(records, compute_ece)
        self._recalibrate(
            temperature=fit["temperature"], temperature_by_options=fit["temperature_by_options"]
        )
        return fit

    def fit_binning(self, records: Iterable[Any], min_bucket_n: int | None = None) -> Json:
        """Upstream's fit of bins, which change only "answer_confidence"."""
        from .calibrate import fit_binning_map

        bins = fit_binning_map(
            records, self.temperature, self.temperature_by_options, min_bucket_n=min_bucket_n
        )
        self.binning_map = bins
        return bins

    def load_calibration(self, path: Path) -> None:
        """Uses a calibration file of upstream's, or of `layac calibrate`."""
        calibration = _read_calibration(path)
        with self._changing:
            self._current = self._setup.suited_to(calibration).calibrated(calibration, self.lang_temperatures)

    def save_calibration(self, path: Path) -> None:
        """The file appears only when it is whole. Upstream can read it."""
        from .calibrate import write_file

        config = {key: it for key, it in self._setup.read_config().items() if key not in TEMPERATURE_KEYS}
        identity = {"model_id_or_path": self.model_id, "subfolder": self.subfolder, "config": config}
        write_file(path, self._setup.read_calibration() | {"version": 2} | identity)

    # ---- The rest ----

    def embed(self, texts: Iterable[str], *, lang: str | None = None, **options: Any) -> list[list[float]]:
        """Vectors from the sentence embedder that this agent shortlists with. See `layac.embed`."""
        from .embedding import embed_with

        return embed_with(self._setup.embedder_for(lang), texts, **options)

    def evaluate(self, cases: Any, questions: Questions | None = None, **options: Any) -> Json:
        """`layac.evaluate` on this agent."""
        from .evals import evaluate

        return evaluate(self, cases, questions, **options)


RLAgent = Agent
load = Agent


# ---- Requests and results ----


def _request(
    setup: Setup, member: str, value: Any, questions: Any, lang: str | None, options: Any
) -> tuple[Target, bytes, Keys | None]:
    request, keys, rows = {member: value}, None, False
    if options:
        request.update(options)
        rows = bool(request.pop("rows", False))
        if unknown := options.keys() - _SETTINGS - {"rows"}:
            raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    if setup.lent_config:
        request |= {key: it for key, it in setup.changed_budgets().items() if request.get(key) is None}
    if isinstance(questions, dict):
        request["questions"], keys = _codec.with_text_keys(questions)
    elif questions is not None or not (
        options.get("schema") is not None or options.get("preset") or setup.taught
    ):
        raise TypeError(f"questions is {type(questions).__name__}; give a dict of id to question")
    if lang is not None:
        request["lang"] = lang
    return setup.target_for(lang, rows), _codec.encode(request), keys


def _job(*arguments: Any) -> tuple[Job, Keys | None]:
    target, request, keys = _request(*arguments)
    return Job(target, request), keys


def _result(text: bytes, keys: Keys | None) -> Json:
    response: Json = _codec.decode(text)
    if keys:
        for result in response.get("results", [response]):
            _codec.restore_keys(result, keys)
    return response


def _is_shared(questions: object) -> bool:
    return isinstance(questions, Mapping | str) or not isinstance(questions, Iterable)


def _rows(states: Iterable[Any], questions: Any) -> Iterator[tuple[Any, Any]]:
    if _is_shared(questions):
        yield from ((state, questions) for state in _codec.each_state(states))
        return
    for row in zip_longest(_codec.each_state(states), questions, fillvalue=...):
        if row[0] is ... or row[1] is ...:
            raise ValueError("give one dict of questions for all states, or as many as there are states")
        yield row


def _warn_sparingly() -> Callable[[str], None]:
    said: set[str] = set()

    def warn(sentence: str) -> None:
        if sentence not in said and len(said) <= WARNINGS_OF_A_BATCH:
            said.add(sentence)
            is_last = len(said) > WARNINGS_OF_A_BATCH
            _warn('this batch has more warnings; see "usage" in each result' if is_last else sentence)

    return warn
