"""TypeSafe's Jev protocol."""

from __future__ import annotations

import asyncio
from datetime import date
from functools import partial

import typesafe_sdk as ts

from .answers import (
    BATCHING,
    answered,
    ask_jev,
    jev_confidence,
    jev_refusal,
    near,
)
from .client import (
    CHOICE,
    JEV,
    MIXED,
    NOUL,
    ONE_NOUL,
    SCORE,
    STATE,
    Json,
    Server,
    check,
    need,
    options,
)


@check
def jev_answers(server: Server) -> None:
    for state in (STATE, {"text": "Grüße 😀", "n": 1.5}, [{"role": "user", "content": STATE}], ""):
        ask_jev(server, MIXED, state)


@check
def jev_confidence_formula(server: Server) -> None:
    for name, answer in ask_jev(server, {"team": CHOICE, "urgency": SCORE})["answers"].items():
        want = jev_confidence(answer["type"], list(answer["probabilities"].values()))
        near(answer["confidence"], want, f"{name} confidence")


@check
def jev_zstd(server: Server) -> None:
    plain, packed = (ask_jev(server, ONE_NOUL, STATE * 16, compress) for compress in (False, True))
    near(packed["answers"]["q"]["noul"], plain["answers"]["q"]["noul"], "compressed answer", BATCHING)


@check
def jev_async_zstd(server: Server) -> None:
    async def call() -> None:
        async with server.async_jev() as client:
            answered((await client.system_one(STATE * 16, ONE_NOUL)).raw_http_response.json(), ONE_NOUL)

    asyncio.run(call())


@check
def jev_models(server: Server) -> None:
    models = server.jev().models.list().models
    need(JEV in [model.name for model in models], f"{JEV} is not listed")
    for model in models:
        date.fromisoformat(model.release_date)
        server.jev().system_one("hello", ONE_NOUL, model=model.name)


@check
def jev_request_ids(server: Server) -> None:
    ids = {server.jev().system_one(STATE, ONE_NOUL).request_id for _ in range(2)}
    need(len(ids) == 2 and all(ids), f"request ids {ids}")


@check
def jev_no_instructions(server: Server) -> None:
    ask_jev(
        server,
        {
            "team": {"type": "choice", "criteria": CHOICE["criteria"]},
            "urgency": {**SCORE, "instructions": None},
            "refund": {"type": "noul", "criteria": {"true": "asks for money back", "false": None}},
        },
    )


@check
def jev_structured_content(server: Server) -> None:
    ask_jev(
        server,
        {"team": {**CHOICE, "instructions": {"task": "route"}, "criteria": {"a": ["x"], 'é"': {"k": 1}}}},
    )


@check
def jev_legend_echo(server: Server) -> None:
    levels = ["low", {"within": "a day"}, ["now"]]
    legend = ask_jev(server, {"q": {**SCORE, "criteria": levels}})["answers"]["q"]["legend"]
    need(list(legend.values()) == levels, f"legend is {legend}")


@check
def jev_single_option(server: Server) -> None:
    for answer in ask_jev(server, {**options(1), "urgency": {**SCORE, "criteria": ["any"]}})[
        "answers"
    ].values():
        near(answer["confidence"], 1, "confidence")


@check
def jev_255_options(server: Server) -> None:
    ask_jev(server, options(255))


@check
def jev_100_questions(server: Server) -> None:
    ask_jev(server, {f"q{i}": NOUL for i in range(100)}, "hello")


@check
def jev_long_state_is_read(server: Server) -> None:
    usage = ask_jev(server, ONE_NOUL, "word " * 1500)["usage"]
    need(usage["input_tokens"] >= 1500 and not usage.get("truncated"), f"state was cut: {usage}")


@check
def jev_state_too_long(server: Server) -> None:
    detail = jev_refusal(lambda: server.jev().system_one("word " * 40_000, ONE_NOUL), 400, dict)
    need(detail["error_type"] == "max_tokens_exceeded", f"detail is {detail}")


@check
def jev_256_options(server: Server) -> None:
    jev_refusal(lambda: server.jev().system_one(STATE, options(256)), 400, str)


@check
def jev_unknown_type(server: Server) -> None:
    questions: Json = {"q": {**NOUL, "type": "essay"}}
    detail = jev_refusal(lambda: server.jev().system_one(STATE, questions), 400, dict)
    need(detail["error_type"] == "api_usage_error", f"detail is {detail}")


@check
def jev_schema_errors(server: Server) -> None:
    faults: list[Json] = [
        {"questions": {}},
        {"state": None},
        {"questions": {"q": {**SCORE, "criteria": ["a", None]}}},
    ]
    for fault in faults:
        detail = jev_refusal(partial(server.jev().system_one, STATE, ONE_NOUL, extra_body=fault), 422, list)
        need(detail and all({"loc", "msg", "type"} <= set(entry) for entry in detail), f"detail is {detail}")


@check
def jev_image_upload_refused(server: Server) -> None:
    jev_refusal(lambda: server.jev().system_one(ts.Image(b"\x89PNG\r\n\x1a\n"), ONE_NOUL), 415, str)


@check
def jev_inline_image_refused(server: Server) -> None:
    assets: Json = {"assets": {"PHOTO": {"type": "image", "format": "png", "data_base64": "iVBORw0KGgo="}}}
    jev_refusal(lambda: server.jev().system_one("PHOTO", ONE_NOUL, extra_body=assets), 400, dict)
