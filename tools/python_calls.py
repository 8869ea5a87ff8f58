#!/usr/bin/env python3
"""The calls of the differential test. Each takes `laya` or `layac`, and uses only what the two share.

    python_calls.py TINY_CHECKPOINT > tests/data/python/tiny.jsonl

Run as a script, it records laya 0.4.15 on the CPU in fp32. An output line is {"call", "result"}.
"""

import contextlib
import dataclasses
import enum
import hashlib
import importlib
import json
import math
import random
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic

TEXT = "I was billed twice. Please refund the duplicate."
GERMAN = "Ich habe die Rechnung zweimal bekommen und das ist nicht in Ordnung."
ENGLISH = "I have been waiting for the card and it is not here."
LONG = " ".join(f"Line {i} of the thread is about order {i * 7}." for i in range(45))
STATES = [TEXT, {"body": "Où est ma carte ?", "tries": 2}, ["Hello", {"user": "Cancel it"}], 12.5, ""]
CHOICE = {
    "type": "choice",
    "instructions": "Who should handle this?",
    "criteria": ["billing", "tech", "sales"],
}
NOUL = {"type": "noul", "instructions": "Is this about a refund?"}
SCORE = {"type": "score", "instructions": "How urgent?", "criteria": ["can wait", "soon", "now"]}
ALL = {"team": CHOICE, "refund": NOUL, "urgency": SCORE}
ONE = {"refund": NOUL}
MANY = {
    "topic": CHOICE | {"criteria": {f"t{i}": f"about {i * i}" if i % 2 else None for i in range(9)}},
    **ONE,
}
NUMBERS = {
    7: CHOICE | {"criteria": [3, 2.5, False, "x"]},
    "keys": CHOICE | {"criteria": {2: "two", True: None, "b": {"means": [1, 2]}}},
    "flags": NOUL | {"criteria": {True: "yes it is", False: "no"}},
}
SCHEMA = {
    "type": "object",
    "properties": {
        "team": {"enum": ["billing", 2, None], "description": "Who should handle this?"},
        "urgency": {"type": "integer", "minimum": 1, "maximum": 4},
        "needs_human": {"type": "boolean"},
    },
}


class Team(enum.Enum):
    BILLING = "billing"
    SALES = "sales"


class Ticket(pydantic.BaseModel):
    team: Team = pydantic.Field(description="Who should handle this?")
    tone: Literal["calm", "angry"] | None = None
    refund: bool


Calls = Iterator[tuple[str, Callable[[], Any]]]


def embed_fn(texts: list[str]) -> Any:
    return np.array([[zlib.crc32(f"{i}{text}".encode()) % 17 - 8.0 for i in range(8)] for text in texts])


def as_upstream(laya: Any) -> dict[str, Any]:
    """The keywords with which layac cuts what does not fit, as upstream always does."""
    return {"long_input": "truncate", "many_options": "fit"} if laya.__name__ == "layac" else {}


def predictions(laya: Any, load: Callable[..., Any]) -> Calls:
    agent, cut = load(), as_upstream(laya)
    yield "predict", lambda: agent.predict(TEXT, ALL)
    yield "system_one", lambda: agent.system_one(STATES[1], ALL, "fr")
    yield "no questions", lambda: agent.predict(TEXT, {})
    yield "numbers as ids and labels", lambda: agent.predict(TEXT, NUMBERS)
    yield "budgets", lambda: agent.predict(LONG, {7: NUMBERS[7]} | ONE, max_len=96, head_max_len=48, **cut)
    yield "min_confidence", lambda: agent.predict(TEXT, ALL, min_confidence=0.45)
    yield "min_confidence by bucket", lambda: agent.predict(TEXT, ALL, min_confidence={"noul:2": 0.99})
    yield "predict_batch", lambda: agent.predict_batch(STATES, ALL, batch_size=2, sort_by_length=True)
    yield "predict_batch of a generator", lambda: agent.predict_batch(iter(STATES[:2]), NUMBERS)
    yield "predict_batch of none", lambda: agent.predict_batch([], ALL)
    yield "predict_long that fits", lambda: agent.predict_long(TEXT, ALL)
    yield "predict_long", lambda: agent.predict_long(LONG, ALL)
    yield "predict_long in windows", lambda: agent.predict_long(LONG, ONE, window=200, stride=150)
    yield "predict_tournament", lambda: laya.predict_tournament(agent, TEXT, MANY, group_size=4)
    yield "predict_tournament of few", lambda: laya.predict_tournament(agent, TEXT, NUMBERS)
    yield "predict_shortlist", lambda: laya.predict_shortlist(agent, STATES[1], MANY, embed_fn, k=3)
    yield "shortlist of numbers", lambda: laya.predict_shortlist(agent, TEXT, NUMBERS, embed_fn, k=2)
    yield "shortlist of few", lambda: laya.predict_shortlist(agent, TEXT, ALL, embed_fn)
    yield "shortlist with no choice", lambda: laya.predict_shortlist(agent, TEXT, ONE, embed_fn)
    yield "decide", lambda: agent.decide(TEXT, SCHEMA)
    yield (
        "decide in detail",
        lambda: laya.decide(agent, TEXT, SCHEMA, return_details=True, min_confidence=0.45),
    )
    yield "decide by pydantic", lambda: agent.decide(TEXT, Ticket, return_details=True)
    yield "decide by questions", lambda: agent.decide(TEXT, questions=ALL)
    yield "decide_batch", lambda: agent.decide_batch(STATES[:3], SCHEMA)
    yield "questions of a schema", lambda: laya.structured.questions_from_pydantic(Ticket)
    yield "cfg", lambda: [agent.cfg, agent.temperature, agent.temperature_by_options, str(agent.device)]


def refusals(laya: Any, load: Callable[..., Any]) -> Calls:
    agent = load()
    questions: dict[str, Any] = {
        "a list": [NOUL],
        "none": None,
        "a text": {"q": "Refund?"},
        "an unknown type": {"q": NOUL | {"type": "bool"}},
        "no instructions": {"q": {"type": "noul"}},
        "a blank id": {" ": NOUL},
        "an id of None": {None: NOUL},
        "no criteria": {"q": CHOICE | {"criteria": []}},
        "a repeated label": {"q": CHOICE | {"criteria": ["a", "a"]}},
        "a label of None": {"q": CHOICE | {"criteria": {None: "a", "b": "c"}}},
        "a null level": {"q": SCORE | {"criteria": ["a", None]}},
        "a bad order": {"q": CHOICE | {"option_order": [0, 0, 1]}},
    }
    for name, each in questions.items():
        yield f"questions: {name}", partial(agent.predict, TEXT, each)
    yield "a state of None", lambda: agent.predict(None, ONE)
    yield "a state of bytes", lambda: agent.predict(b"text", ONE)
    yield "a text as states", lambda: agent.predict_batch(TEXT, ONE)
    yield "None among states", lambda: agent.predict_batch([TEXT, None], ONE)
    yield "an unknown keyword", lambda: agent.predict(TEXT, ONE, max_length=5)
    yield "a bad threshold", lambda: agent.predict(TEXT, ONE, min_confidence=2)
    yield "a bad aggregate", lambda: agent.predict_long(TEXT, ONE, aggregate="mean")
    yield "a bad stride", lambda: agent.predict_long(LONG, ONE, window=100, stride=200)
    yield "a bad group", lambda: laya.predict_tournament(agent, TEXT, MANY, group_size=1)
    yield "a bad k", lambda: laya.predict_shortlist(agent, TEXT, MANY, embed_fn, k=0)
    yield "a bad embed_fn", lambda: laya.predict_shortlist(agent, TEXT, MANY, lambda texts: [[1.0]], k=2)
    yield "schema and questions", lambda: agent.decide(TEXT, SCHEMA, questions=ONE)
    yield "a free string", lambda: agent.decide(TEXT, {"properties": {"a": {"type": "string"}}})
    yield "no schema", lambda: agent.decide(TEXT, "schema")
    yield "a missing folder", lambda: laya.load("/no/such/folder")
    yield "a missing subfolder", lambda: load(subfolder="none")
    yield "a wrong digest", lambda: load(expected_sha256={"model.safetensors": "0" * 64})
    yield "a function as a hook", lambda: agent.predict(TEXT, ONE, hooks=print)
    yield "a class as a hook", lambda: agent.predict(TEXT, ONE, hooks=laya.BaseHook)
    yield "a bad timeout", lambda: agent.predict(TEXT, ONE, hooks_timeout=0)
    yield "a bad record", lambda: laya.fit_temperatures([(0, [1, 2], [0.5, 0.6])])


class Recorder:
    def __init__(self, name: str, events: list[Any]) -> None:
        for event in ("predict_start", "predict_end", "route", "load", "evict", "error"):
            setattr(self, f"on_{event}", partial(self.note, name, events, event))

    @staticmethod
    def note(name: str, events: list[Any], event: str, ctx: Any) -> None:
        model = ctx.model if ctx.router else None
        events.append([name, event, model, len(ctx.states), list(ctx.questions), ctx.usage, bool(ctx.error)])


def hooks(laya: Any, load: Callable[..., Any]) -> Calls:
    def in_order() -> Any:
        events: list[Any] = []
        first, second = Recorder("loaded", events), Recorder("added", events)
        agent = load(hooks=first).add_hook(second)
        laya.hooks.set_default_hooks(Recorder("default", events))
        try:
            with agent.hooks_installed(Recorder("block", events)):
                agent.predict_batch(STATES[:2], ONE, hooks=[Recorder("call", events)])
        finally:
            laya.hooks.clear_default_hooks()
        events.append([agent.remove_hook(first), agent.remove_hook(first)])
        agent.decide(TEXT, SCHEMA)
        events.append(outcome(lambda: agent.predict(TEXT, {"q": {}})))
        return events

    def change(ctx: Any) -> None:
        ctx.states, ctx.questions, ctx.max_len = [LONG], ALL, 128

    async def mark(ctx: Any) -> None:
        ctx.results[0]["marked"] = ctx.elapsed_ms > 0

    def fail(ctx: Any) -> None:
        raise KeyError("of a hook")

    agent = load()
    yield "hooks in order", in_order
    yield (
        "hooks change a call",
        lambda: agent.predict(TEXT, ONE, on_predict_start=change, on_predict_end=mark, **as_upstream(laya)),
    )
    yield (
        "a hook answers",
        lambda: agent.predict(TEXT, ONE, on_predict_start=lambda ctx: ctx.skip([{"a": 1}])),
    )
    yield "a hook fails", lambda: agent.predict(TEXT, ONE, on_predict_end=fail, hooks_timeout=600)
    yield "a hook may fail", lambda: agent.predict(TEXT, ONE, on_predict_start=fail, hooks_raise=False)


def routing(laya: Any, folder: str, exact: dict[str, Any]) -> Calls:
    def router(**options: Any) -> Any:
        models = dict.fromkeys(("english", "multilingual", "typed-decisions"), folder)
        return laya.Router(models, device="cpu", agent_kwargs=exact, **options)

    def lifecycle() -> Any:
        events: list[Any] = []
        with router(max_loaded=1, hooks=Recorder("router", events)) as own:
            steps: tuple[Callable[[], Any], ...] = (
                lambda: own.predict(ENGLISH, ONE),
                lambda: own.predict_many(
                    [{"state": it, "questions": ONE} for it in (GERMAN, ENGLISH, GERMAN)]
                ),
                lambda: own.register("Legal", folder, "contracts"),
                lambda: own.attach("own", own.load("legal")),
                lambda: own.preload(["en"]),
                lambda: own.unregister("legal"),
                lambda: own.unload("own"),
            )
            for step in steps:
                step()
                events.append([own.loaded, own.max_loaded, own.registered])
        return events

    def redirect(ctx: Any) -> None:
        ctx.decision = {**ctx.decision, "model": "typed-decisions"}

    usual, hook = router(), laya.BaseHook()
    hook.on_route = redirect
    workflow = dict.fromkeys(("urgency", "action", "category", "churn_risk", "needs_human"), NOUL)
    requests = [
        {"state": GERMAN, "questions": ALL},
        {"state": ENGLISH, "questions": ONE, "model": "typed"},
        {"state": LONG, "questions": NUMBERS, "lang": "en", "max_len": 100},
    ]
    yield (
        "route",
        lambda: [laya.Router().route(state) for state in (ENGLISH, GERMAN, "Где моя карта?", "123")],
    )
    yield "route by name", lambda: [usual.route(TEXT, model="ML"), usual.route(TEXT, task="typed_decisions")]
    yield "route by language", lambda: [usual.route(GERMAN, lang="en_GB"), usual.route(ENGLISH, lang="und")]
    yield "route by a guess", lambda: router(lang_guess=lambda state: state[:2]).route("en route").model
    yield "route by default", lambda: router(default="en").route("123").model
    yield "route by workflow", lambda: router(auto_task_detection=True).route(TEXT, workflow)
    yield "route to own repositories", lambda: laya.Router(standalone_repos=True).route(GERMAN)
    yield "route_batch", lambda: usual.route_batch(requests)
    yield "router: predict", lambda: usual.predict(GERMAN, ALL, min_confidence=0.45)
    yield "router: predict_long", lambda: usual.predict_long(LONG, ONE, lang="en")
    yield "router: predict_batch", lambda: usual.predict_batch(requests, batch_size=2, **as_upstream(laya))
    yield "router: decide", lambda: usual.decide(ENGLISH, SCHEMA, return_details=True)
    yield "router: decide_batch", lambda: usual.decide_batch([ENGLISH, GERMAN], SCHEMA, lang="en")
    yield "router: a hook redirects", lambda: usual.predict(ENGLISH, ONE, hooks=hook)
    yield "router: lifecycle", lifecycle
    yield "router: an unknown model", lambda: usual.predict(TEXT, ONE, model="acme")
    yield "router: a request with no state", lambda: usual.predict_batch([{"questions": ONE}])
    yield "router: a built-in stays", lambda: usual.unregister("english")
    yield "router: a bad source", lambda: usual.register("bad", 5)
    yield "DEFAULT_MODELS", lambda: laya.DEFAULT_MODELS
    yield (
        "detect",
        lambda: [laya.detect_language(GERMAN), laya.detect_script("Где"), laya.is_english(ENGLISH)],
    )


def draw_records(count: int, kind: int, options: int, sharpness: float) -> list[Any]:
    draw, records = random.Random(count), []
    for _ in range(count):
        logits = [draw.uniform(-3, 3) for _ in range(options)]
        [gold] = draw.choices(range(options), [math.exp(logit * sharpness) for logit in logits])
        records.append((kind, logits, [float(i == gold) for i in range(options)]))
    return records


def calibration(laya: Any, load: Callable[..., Any], folder: str) -> Calls:
    records = draw_records(2100, 0, 4, 0.6) + draw_records(300, 2, 2, 1.3) + draw_records(9, 1, 3, 1)
    temperatures = ([1.5, 1.0, 0.8], {"choice:3-5": 1.7})
    bins = {"noul:2": {"bins": 4, "values": [0.1, 0.2, 0.6, 0.95]}}

    def fitted() -> Any:
        agent = load()
        agent.fit_binning(records[2000:], min_bucket_n=300)
        agent.fit_temperatures(records[2000:])
        with tempfile.TemporaryDirectory() as work:
            path = f"{work}/calibration.json"
            agent.save_calibration(path)
            saved = json.loads(Path(path).read_text())
            return [agent.predict(TEXT, ALL), saved, load(calibration=path).predict(TEXT, ALL)]

    def by_language() -> Any:
        agent = load(lang_temperatures={"de": {"temperature": [0.5, 3, 0.7]}, "fr": None})
        return [agent.predict(TEXT, ALL, lang=lang) for lang in ("DE-at", "fr", "es")]

    labelled = [(TEXT, ALL, {"team": [1, 0, 0], "refund": [0, 1], "urgency": [0, 0.5, 0.5]})]
    digest = hashlib.sha256(Path(folder, "model.safetensors").read_bytes()).hexdigest()
    yield "records_from_labeled", lambda: laya.calibrate.records_from_labeled(load(), labelled)
    yield "fit_temperatures", lambda: laya.fit_temperatures(records)
    yield "a clamped temperature", lambda: laya.fit_temperature_map(draw_records(400, 1, 3, 3))
    yield "fit_binning_map", lambda: laya.fit_binning_map(records, *temperatures, bins=10)
    yield "thresholds", lambda: laya.fit_abstention_thresholds(records, *temperatures, target_error=0.3)
    yield (
        "binned thresholds",
        lambda: laya.fit_abstention_thresholds(records, *temperatures, binning_map=bins, conservative=False),
    )
    yield "an agent's fits", fitted
    yield "lang_temperatures", by_language
    yield (
        "a right digest",
        lambda: load(expected_sha256={"model.safetensors": digest}, fast=False).predict("", {}),
    )


def texts(laya: Any) -> Calls:
    def outline(questions: dict[str, Any]) -> Any:
        """The wording is layac's own."""
        return {
            name: [
                it["type"],
                list(it["criteria"])
                if it["type"] == "choice"
                else len(it["criteria"])
                if it["type"] == "score"
                else 2,
            ]
            for name, it in questions.items()
        }

    mail = "Please refund the second charge on my card.\n\nOn 5 Jan 2026 at 10:00, Sam wrote:\n> Thank you.\n"
    names = ("triage", "email", "guard", "moderation", "router")
    yield "presets", lambda: [outline(getattr(laya, f"{name}_questions")()) for name in names]
    yield "own categories", lambda: laya.email_questions({"claims": "a claim"})["category"]["criteria"]
    yield "clean_email_body", lambda: [laya.clean_email_body(mail), laya.clean_email_body(mail, max_chars=6)]
    yield (
        "email_state",
        lambda: [laya.email_state(" Hi ", mail, "sam", to="x"), laya.email_state(None, mail, clean=False)],
    )


def plain(value: Any, folder: str) -> Any:
    """As JSON, which would otherwise lose the types of keys."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key if isinstance(key, str) else f"<{key!r}>": plain(it, folder) for key, it in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(each, folder) for each in value]
    return value.item() if isinstance(value, np.generic) else "TINY" if value == folder else value


def outcome(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except Exception as error:
        kinds = [
            kind for kind in type(error).__mro__ if kind.__module__ == "builtins" or "Schema" in kind.__name__
        ]
        return {"raises": kinds[0].__name__}


def run_all(laya: Any, folder: str, exact: dict[str, Any]) -> dict[str, Any]:
    """`exact` has the arguments of `load` that give f32."""
    importlib.import_module(f"{laya.__name__}.calibrate")
    load = partial(laya.load, folder, device="cpu", **exact)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        groups = [group(laya, load) for group in (predictions, refusals, hooks)]
        groups += [routing(laya, folder, exact), calibration(laya, load, folder), texts(laya)]
        return {name: plain(outcome(call), folder) for group in groups for name, call in group}


def main(folder: Path) -> None:
    with contextlib.redirect_stdout(sys.stderr):  # Library chatter must not enter the recording.
        import laya

        results = run_all(laya, str(folder.resolve()), {})
    for name, result in results.items():
        print(json.dumps({"call": name, "result": result}, separators=(",", ":")))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
