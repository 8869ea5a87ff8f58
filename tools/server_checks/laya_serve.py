"""The protocol of laya-serve."""

from __future__ import annotations

from functools import partial

from .answers import (
    BATCHING,
    answered,
    jev_confidence,
    laya_confidence,
    near,
)
from .client import (
    BATCH,
    CHECKS,
    CHOICE,
    GOOD,
    GOOD_BYTES,
    MIXED,
    NOUL,
    ONE,
    ONE_NOUL,
    SCORE,
    STATE,
    Json,
    Server,
    check,
    need,
    options,
    refusal,
    success,
)


@check
def laya_answers(server: Server) -> None:
    body = server.ask(MIXED)
    answered(body, MIXED)
    need(
        {"model", "repo", "reason", "detection", "workflow"} <= set(body["routing"]), "routing lacks a field"
    )
    for name, answer in body["answers"].items():
        need(0 <= answer["action"]["act_probability"] <= 1, f"{name} act_probability is out of range")
        if answer["type"] == "noul":
            p = [answer["noul"], 1 - answer["noul"]]
            near(answer["confidence"], max(p), f"{name} confidence")
        else:
            p = list(answer["probabilities"].values())
            near(answer["confidence"], laya_confidence(p), f"{name} confidence")
            near(answer["x_jev_confidence"], jev_confidence(answer["type"], p), f"{name} x_jev_confidence")
        near(answer["answer_confidence"], max(p), f"{name} answer_confidence")


@check
def laya_question_extras(server: Server) -> None:
    questions = {
        "team": {**CHOICE, "criteria": ["a", "b", "c"], "option_order": [2, 0, 1]},
        "refund": {**NOUL, "labels": {"true": "yes", "false": "no"}},
        "urgency": {**SCORE, "criteria": ["low", {"a": 1}, 3]},
    }
    body = server.ask(questions)
    answered(body, questions)
    legend = body["answers"]["urgency"]["legend"]
    need(list(legend.values()) == ["low", '{"a": 1}', "3"], f"legend is {legend}")


@check
def laya_truncation_is_reported(server: Server) -> None:
    usage = server.ask(ONE_NOUL, "word " * 400, max_len=256)["usage"]
    need(usage["truncated"] is False and usage["windows"] > 1, f"the default cut the state: {usage}")
    usage = server.ask(ONE_NOUL, "word " * 400, max_len=256, long_input="truncate")["usage"]
    need(usage["truncated"] is True and usage["truncated_questions"] == ["q"], f"usage is {usage}")
    need(usage["input_tokens"] <= 256, f"max_len was exceeded: {usage}")
    need(0 < usage["state_tokens_dropped"] < usage["state_tokens"], f"usage is {usage}")


@check
def laya_similar_options_stay_distinct(server: Server) -> None:
    questions = {"q": {**CHOICE, "criteria": [f"lamp_hall_light_{i}" for i in range(60)]}}
    body = server.ask(questions, "hello")
    answered(body, questions)
    need(
        not body["usage"].get("options"),
        f"identical option texts were scored: {body['usage'].get('options')}",
    )


@check
def laya_abstention(server: Server) -> None:
    for threshold in (0.01, 0.99995):
        answer = server.ask({"q": SCORE}, min_confidence=threshold)["answers"]["q"]
        low = answer["answer_confidence"] < threshold
        need(answer["abstention"] == ("abstained" if low else "passed"), f"at {threshold}: {answer}")
        need(answer.get("low_confidence", False) == low, f"at {threshold}: {answer}")


@check
def laya_pinned_model(server: Server) -> None:
    name = server.ask(ONE_NOUL)["routing"]["model"]
    need(server.ask(ONE_NOUL, "你好", model=name)["routing"]["model"] == name, f"{name} did not answer")


@check
def laya_no_questions(server: Server) -> None:
    need(server.ask({})["answers"] == {}, "answers are not empty")


@check
def laya_batch(server: Server) -> None:
    states = [STATE, {"text": "The app crashes when I open the settings."}]
    body = success(server.post({"states": states, "questions": MIXED, "sort_by_length": True}, BATCH))
    for state, result in zip(states, body["results"], strict=True):
        answered(result, MIXED)
        alone = server.ask(MIXED, state)["answers"]["refund"]["noul"]
        near(result["answers"]["refund"]["noul"], alone, "batched answer", BATCHING)
    total = sum(result["usage"]["input_tokens"] for result in body["results"])
    need(
        body["total_usage"] == {"input_tokens": total, "output_tokens": 0},
        f"total_usage is {body['total_usage']}",
    )


@check
def laya_route(server: Server) -> None:
    route = success(server.post({"state": STATE, "questions": ONE_NOUL}, "/v1/route"))
    routing = server.ask(ONE_NOUL)["routing"]
    need(all(route[key] == routing[key] for key in ("model", "repo", "reason")), f"route is {route}")


@check
def laya_health_and_timing(server: Server) -> None:
    response = server.post({"state": STATE, "questions": ONE_NOUL})
    need(float(response.headers["x-inference-time-ms"]) >= 0, "negative inference time")
    need(response.headers["server-timing"].startswith("inference;dur="), "bad Server-Timing")
    health = success(server.get("/health"))
    need(
        health["status"] == "ok" and success(response)["routing"]["model"] in health["loaded"],
        f"health is {health}",
    )
    need({"revisions", "device", "checkpoint_devices"} <= set(health), f"health is {health}")


def laya_refuses(body: Json | bytes, status: int, path: str, server: Server) -> None:
    refusal(server.post(body, path), status)


LAYA_FAULTS: dict[str, tuple[Json | bytes, int, str]] = {
    "bad_json": (GOOD_BYTES[:-1], 400, ONE),
    "bad_utf8": (GOOD_BYTES.replace(b"twice", b"\xff"), 400, ONE),
    "deep_nesting": (b'{"questions":{},"state":' + b"[" * 100_000 + b"]" * 100_000 + b"}", 400, ONE),
    "lone_surrogate": ({**GOOD, "state": "hi \ud83d"}, 400, ONE),
    "no_state": ({"questions": ONE_NOUL}, 400, ONE),
    "unknown_type": ({**GOOD, "questions": {"q": {**NOUL, "type": "essay"}}}, 422, ONE),
    "bare_noul": ({**GOOD, "questions": {"q": {"type": "noul"}}}, 422, ONE),
    "noul_keys": ({**GOOD, "questions": {"q": {**NOUL, "criteria": {"yes": "y"}}}}, 422, ONE),
    "repeated_label": ({**GOOD, "questions": {"q": {**CHOICE, "criteria": ["a", "a"]}}}, 422, ONE),
    "unknown_model": ({**GOOD, "model": "no-such/checkpoint"}, 422, ONE),
    "max_len": ({**GOOD, "max_len": 8193}, 422, ONE),
    "hooks": ({**GOOD, "hooks": ["x"]}, 422, ONE),
    "256_options": ({**GOOD, "questions": options(256)}, 413, ONE),
    "no_states": ({"states": [], "questions": ONE_NOUL}, 400, BATCH),
    "65_states": ({"states": ["a"] * 65, "questions": ONE_NOUL}, 413, BATCH),
}
CHECKS += [(f"laya_refuses_{name}", partial(laya_refuses, *case)) for name, case in LAYA_FAULTS.items()]
