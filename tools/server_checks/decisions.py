"""OpenAI's Decisions protocol."""

from __future__ import annotations

from typing import Any

import openai

from .answers import (
    BATCHING,
    distribution,
    jev_confidence,
    near,
)
from .client import (
    GPT,
    ONE_NOUL,
    STATE,
    Failed,
    Json,
    Server,
    check,
    need,
)

PREDICATE: Json = {"type": "predicate", "instructions": "Is a refund requested?"}


def decide(server: Server, questions: Any, given: Any = STATE) -> Any:
    return server.gpt().decisions.create(model=GPT, input=given, questions=questions)


@check
def openai_answers(server: Server) -> None:
    values = ["billing", True, "true"]
    result = decide(
        server,
        [
            PREDICATE,
            {
                "type": "choice",
                "name": "team",
                "instructions": "Which?",
                "choices": [{"value": v} for v in values],
            },
            {
                "type": "score",
                "name": "urgency",
                "instructions": "How urgent?",
                "levels": [{"label": "low"}, {"label": "high", "description": "today"}],
            },
        ],
    )
    got = [(answer.type, answer.name) for answer in result.answers]
    need(got == [("predicate", None), ("choice", "team"), ("score", "urgency")], f"answers are {got}")
    predicate, choice, score = result.answers
    need(0 <= predicate.probability <= 1, "probability is out of range")
    need([entry.value for entry in choice.probabilities] == values, "choice values changed type or order")
    need(
        [(entry.value, entry.label) for entry in score.probabilities] == [(0, "low"), (1, "high")],
        "bad levels",
    )
    for answer in (choice, score):
        p = [entry.probability for entry in answer.probabilities]
        distribution(p)
        near(answer.confidence, jev_confidence(answer.type, p), f"{answer.type} confidence")
    best = max(entry.probability for entry in choice.probabilities)
    need(choice.probabilities[values.index(choice.choice)].probability == best, "not the likeliest choice")
    near(score.score, score.probabilities[1].probability, "score")
    need(result.usage.total_tokens == result.usage.input_tokens > 0, f"usage is {result.usage}")
    need(result._request_id, "no x-request-id")


@check
def openai_input_forms(server: Server) -> None:
    want = server.ask(ONE_NOUL)["answers"]["q"]["noul"]
    for given in (STATE, [{"role": "user", "content": [{"type": "input_text", "text": STATE}]}]):
        near(
            decide(server, [PREDICATE], given).answers[0].probability,
            want,
            "predicate against noul",
            BATCHING,
        )
    question = {"type": "predicate", "instructions": [{"type": "input_text", "text": "Was the order found?"}]}
    result = decide(
        server,
        [question, question],
        [
            {"role": "system", "content": "You handle refunds."},
            {"role": "user", "content": [{"type": "input_json", "data": {"order": 7}}]},
            {"type": "function_call", "call_id": "c1", "name": "find", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c1", "output": "found"},
            {"role": "assistant", "content": [{"type": "output_text", "text": "Found it."}]},
        ],
    )
    need([answer.type for answer in result.answers] == ["predicate"] * 2, f"answers are {result.answers}")


@check
def openai_errors(server: Server) -> None:
    image = [
        {
            "role": "user",
            "content": [{"type": "input_image", "image_url": "data:image/png;base64,iVBORw0KGgo="}],
        }
    ]
    for questions, given, code in (([], STATE, "invalid_request"), ([PREDICATE], image, "unsupported")):
        try:
            decide(server, questions, given)
        except openai.BadRequestError as error:
            need((error.type, error.code) == ("invalid_request_error", code), f"error is {error.body}")
        else:
            raise Failed(f"status 200, want 400 {code}")


@check
def openai_models(server: Server) -> None:
    need(GPT in [model.id for model in server.gpt().models.list()], f"{GPT} is not listed")
