"""Python's values as the library's JSON, and back."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Json = dict[str, Any]
Questions = dict[Any, Any]

# By an id as JSON has it: the caller's id, and the caller's labels by their keys in JSON.
Keys = dict[str, tuple[Any, dict[str, Any]]]


def _plain(value: Any) -> Any:
    """The scalars and arrays of NumPy and Arrow, and any mapping."""
    for name in ("as_py", "tolist"):
        if hasattr(value, name):
            return getattr(value, name)()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of the type {type(value).__name__} cannot be written as JSON")


# What json.dumps and json.loads build anew, or wrap in Python, on each call.
_json: Any = json
_write = _json.encoder.c_make_encoder(
    None, _plain, _json.encoder.encode_basestring_ascii, None, ": ", ", ", False, False, True
)
_read = _json.JSONDecoder().scan_once


def encode(value: object) -> bytes:
    try:
        return "".join(_write(value, 0)).encode()
    except RecursionError:
        raise ValueError("a value holds itself, or is nested too deeply") from None


def encode_lines(values: Iterable[object] | None) -> bytes | None:
    return None if values is None else b"".join(encode(value) + b"\n" for value in values)


def decode(text: bytes) -> Any:
    return _read(text.decode(), 0)[0]


def _by_text(keys: Iterable[Any], what: str, kinds: Any) -> dict[str, Any]:
    by_text: dict[str, Any] = {}
    for key in keys:
        if not isinstance(key, kinds):
            raise ValueError(f"{key!r} cannot be {what}; use a string or a number")
        text = key if isinstance(key, str) else str(key)  # Of an Enum of strings, JSON has the value.
        if by_text.setdefault(text, key) is not key:
            raise ValueError(f"{by_text[text]!r} and {key!r} read the same as {what}; change one")
    return by_text


def with_text_keys(questions: Questions) -> tuple[Questions, Keys | None]:
    """JSON's keys are strings, but ids and labels may be numbers. The second value restores them."""
    try:
        "".join(questions)
        for question in questions.values():
            if question["type"] == "choice":
                "".join(question["criteria"])
        return questions, None
    except (TypeError, KeyError):  # Some key is no string, or there is a fault for the library to name.
        pass
    texts, keys = {}, {}
    for text, name in _by_text(questions, "a question's id", str | int).items():
        question = questions[name]
        is_choice = isinstance(question, dict) and question.get("type") == "choice"
        criteria = question.get("criteria") if is_choice else None
        labels = {}
        if isinstance(criteria, dict):
            labels = _by_text(criteria, "a label", str | int | float)
            question = {**question, "criteria": dict(zip(labels, criteria.values(), strict=True))}
        elif isinstance(criteria, list | tuple):
            labels = {_key_of(label): label for label in criteria}
        texts[text], keys[text] = question, (name, labels)
    return texts, keys


def _key_of(label: object) -> str:
    return label if isinstance(label, str) else encode(label).decode()


def restore_keys(result: Json, keys: Keys) -> None:
    def name_of(text: str) -> Any:
        return keys[text][0] if text in keys else text

    for text, (_, labels) in keys.items():
        if not labels:
            continue
        answer = result["answers"][text]
        answer["choice"] = labels[_key_of(answer["choice"])]
        answer["probabilities"] = {labels[key]: value for key, value in answer["probabilities"].items()}
        for method in ("tournament", "shortlist"):
            if narrowed := result.get(method, {}).get(text):
                narrowed["labels"] = [labels[_key_of(label)] for label in narrowed["labels"]]
    usage = result["usage"]
    for owner, member in [
        *((result, it) for it in ("answers", "tournament", "shortlist")),
        (usage, "options"),
    ]:
        if member in owner:
            owner[member] = {name_of(text): value for text, value in owner[member].items()}
    if "truncated_questions" in usage:
        usage["truncated_questions"] = [name_of(text) for text in usage["truncated_questions"]]


def check_many(states: object, name: str = "states") -> None:
    """These are iterable, but not over what the caller means."""
    if isinstance(states, str | bytes | Mapping):
        raise TypeError(f"{name} is one {type(states).__name__}; give a list or another iterable of them")
    if hasattr(states, "columns"):
        raise TypeError(f"{name} is a whole table; give one column, or its rows as a list of dicts")


def is_missing(value: Any) -> bool:
    """What None, NumPy, pandas and Arrow leave in an empty cell."""
    if hasattr(value, "as_py") or hasattr(value, "tolist"):
        value = _plain(value)
    if isinstance(value, float):
        return value != value
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def check_state(state: Any, where: str = "state") -> Any:
    """The state as a plain value. The model would read a missing one as the word "NaN"."""
    if type(state) is str:
        return state
    if hasattr(state, "as_py"):
        state = state.as_py()
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(state, pandas.Series) and state.index.inferred_type != "integer":
        if not state.index.is_unique:
            raise ValueError(f"{where} is a row with two columns of one name; rename one")
        return state.to_dict()  # A row of a table. As a list, it would lose its columns' names.
    if hasattr(state, "tolist"):
        state = state.tolist()
    if is_missing(state):
        raise TypeError(f"{where} is missing ({state}); give a string, a dict or a list")
    return state


def each_state(states: Iterable[Any]) -> Iterator[Any]:
    for index, state in enumerate(states):
        yield state if type(state) is str else check_state(state, f"states[{index}]")
