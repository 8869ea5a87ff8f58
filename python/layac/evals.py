"""How good are the answers? docs/eval.md describes the cases and the report."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from ctypes import byref
from time import perf_counter
from typing import Any

from . import _abi, errors
from ._codec import Json, Questions, encode, with_text_keys
from ._library import WARNING, call_for_bytes, call_for_json, check, create, io, lib, log
from ._models import Path
from ._predictor import WHOLE_INPUT
from ._progress import Listener, reported
from .agent import Agent
from .router import Router

REPORT_SETTINGS = ("min_accuracy", "max_ece", "tolerance", "score_within", "baseline")


def read_cases(cases: Path | Iterable[Json]) -> Iterator[Json]:
    """The cases of a JSON Lines file, each with its "line"; or of an iterable."""
    if not isinstance(cases, str | os.PathLike):
        for index, case in enumerate(cases):
            if not isinstance(case, dict):
                raise TypeError(
                    f'case {index} is {type(case).__name__}; give a dict with "state" and "expected"'
                )
            yield case
        return
    with open(cases, "rb") as file:
        for number, line in enumerate(file, 1):
            line = line.removeprefix(b"\xef\xbb\xbf").strip()
            if line and not line.startswith(b"#"):
                try:
                    case = {"line": number, **json.loads(line)}
                except (ValueError, TypeError, RecursionError) as error:
                    raise ValueError(
                        f"line {number} of {os.fspath(cases)} is no JSON object: {error}"
                    ) from None
                yield case


def _outcome(runner: Any, case: Json, options: Json) -> _abi.EvalOutcome:
    if isinstance(runner, Router) and case.get("model"):
        options = {**options, "model": case["model"]}
    start = perf_counter()
    try:
        result = runner.predict(case["state"], case["questions"], **options)
    except (errors.RequestError, errors.NumericError) as error:
        return _abi.EvalOutcome(error_code=error.code.encode(), error_message=str(error).encode())
    latency_ms = (perf_counter() - start) * 1000
    response = encode(result)
    return _abi.EvalOutcome(response=response, response_bytes=len(response), latency_ms=latency_ms)


def evaluate(
    runner: Any,
    cases: Path | Iterable[Json],
    questions: Questions | None = None,
    *,
    against: Any = None,
    page: Path | None = None,
    progress: bool | Listener = False,
    **options: Any,
) -> Json:
    """Runs labelled cases through an agent or a router, one at a time, and gives the report of `layac eval`.

    A case is {"state", "expected": {id: gold answer}}. Without "questions" of its own, it gets `questions`,
    or else the taught ones. `against` is a rival agent, and `page` a file for the report as HTML. The
    keywords in REPORT_SETTINGS set the gate, and the rest go to `predict`.
    """
    settings = encode({key: options.pop(key) for key in REPORT_SETTINGS if key in options})
    options = WHOLE_INPUT | options
    if questions is None and isinstance(runner, Agent) and (taught := runner._setup.taught):
        questions = taught.questions
    evaluation = create(lib.eval_create, lib.eval_free)
    ready = []
    for index, case in enumerate(read_cases(cases)):
        own = case.get("questions", questions)
        ready.append({**case, "questions": with_text_keys(own)[0] if isinstance(own, dict) else own})
        text = encode(ready[-1])
        try:
            check(lib.eval_add(evaluation, text, len(text)))
        except errors.RequestError as error:
            error.args = (f"line {case['line']}: {error}" if "line" in case else f"case {index}: {error}",)
            raise
    if not isinstance(runner, Router) and any(case.get("model") for case in ready):
        log(WARNING, "cases name their models, but one agent answers all; a Router obeys them")
    call_for_bytes(lib.eval_report, evaluation, settings)  # Bad settings fail before the long part.
    for is_rival, side in enumerate([runner] if against is None else [runner, against]):
        for index, case in enumerate(reported(ready, len(ready), progress)):
            outcome = _outcome(side, case, options)
            outcome.against = bool(is_rival)
            check(lib.eval_record(evaluation, index, byref(outcome)))
    report: Json = call_for_json(lib.eval_report, evaluation, settings)
    if page is not None:
        text = encode(report)
        html = call_for_bytes(io.eval_page, text, len(text))
        with open(page, "wb") as file:
            file.write(html)
    return report
