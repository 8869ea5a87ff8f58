"""What any answer must satisfy, whatever the model."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import typesafe_sdk as ts

from .client import (
    STATE,
    Failed,
    Json,
    Server,
    need,
)

ROUNDING = 2e-3  # what four-decimal probabilities can add to a derived value
BATCHING = 0.02  # how far batch shape may move a probability


def near(got: float, want: float, what: str, tolerance: float = ROUNDING) -> None:
    need(abs(got - want) <= tolerance, f"{what} is {got:.4f}, want {want:.4f}")


def jev_refusal(call: Callable[[], object], status: int, form: type) -> Any:
    """Return the `detail` of the SDK error that `call` must raise."""
    try:
        call()
    except ts.TypeSafeAPIError as error:
        need(error.status == status, f"status {error.status}, want {status}: {error.body}")
        need(isinstance(error.body["detail"], form), f"detail is not a {form.__name__}: {error.body}")
        return error.body["detail"]
    raise Failed(f"status 200, want {status}")


def distribution(p: Sequence[float]) -> None:
    need(all(0 <= value <= 1 for value in p), f"probability out of range: {p}")
    near(sum(p), 1, "sum of probabilities", ROUNDING + 5e-5 * len(p))


def jev_confidence(kind: str, p: Sequence[float]) -> float:
    n = len(p)
    if n == 1:
        return 1.0
    if kind == "choice":
        return (n * max(p) - 1) / (n - 1)
    top = p.index(max(p))
    distance = sum(value * abs(i - top) for i, value in enumerate(p))
    return max(0.0, 1 - distance * n / sum(abs(i - (n - 1) / 2) for i in range(n)))


def laya_confidence(p: Sequence[float]) -> float:
    return 1 + sum(value * math.log(value) for value in p if value) / math.log(len(p))


def answered(body: Json, questions: Json) -> None:
    """Every question has one answer, in order, consistent with its own probabilities."""
    need(list(body["answers"]) == list(questions), f"answered {list(body['answers'])}")
    need(isinstance(body["model"], str), "model is not a string")
    need(type(body["usage"]["input_tokens"]) is int and body["usage"]["input_tokens"] > 0, "bad input_tokens")
    need(body["usage"]["output_tokens"] == 0, "output_tokens is not 0")
    for name, question in questions.items():
        answer = body["answers"][name]
        need(answer["type"] == question["type"], f"{name} has type {answer['type']}")
        if answer["type"] == "noul":
            need(0 <= answer["noul"] <= 1, f"{name} is out of range")
            continue
        p = answer["probabilities"]
        distribution(list(p.values()))
        if answer["type"] == "choice":
            need(list(p) == list(question["criteria"]), f"{name} lost or reordered options")
            need(p[answer["choice"]] == max(p.values()), f"{name} did not choose the likeliest option")
        else:
            levels = [str(i) for i in range(len(question["criteria"]))]
            need(list(p) == levels == list(answer["legend"]), f"{name} is not keyed by level")
            mean = sum(int(level) * value for level, value in p.items())
            near(answer["score"], mean, name, ROUNDING + 5e-5 * len(p) ** 2)


def ask_jev(server: Server, questions: Json, state: Any = STATE, compress: bool = False) -> Json:
    body: Json = server.jev(compress=compress).system_one(state, questions).raw_http_response.json()
    answered(body, questions)
    return body
