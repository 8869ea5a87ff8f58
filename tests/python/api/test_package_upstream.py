"""The same calls give the same results through laya 0.4.15 and layac, but for the listed differences."""

import json

import pytest

import layac as laya
from conftest import DATA
from package import in_process
from python_calls import run_all

pytestmark = in_process

LINES = map(json.loads, (DATA / "python/tiny.jsonl").read_text().splitlines())
RECORDED = {line["call"]: line["result"] for line in LINES}

TOLERANCE = 3e-4
# Upstream's optimizer stops a little short of the best temperature.
TOLERANCES = {"fit_temperatures": 5e-3, "a clamped temperature": 5e-3, "an agent's fits": 5e-3}

# The listed differences, as members to leave out: in all calls, and in those whose name has a word.
DIFFERENT = {
    "": {"reason"},
    "predict_long": {"passage", "state_tokens", "truncated"},
    "predict_tournament": {"input_tokens"},
}


def differences(ours, theirs, ignored, tolerance, path=""):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        keys, their_keys = ([key for key in each if key not in ignored] for each in (ours, theirs))
        is_ordered = path.endswith(("answers", "probabilities"))
        if keys != their_keys if is_ordered else set(keys) != set(their_keys):
            yield f"{path}: {keys} against {their_keys}"
        for key in set(keys) & set(their_keys):
            yield from differences(ours[key], theirs[key], ignored, tolerance, f"{path}.{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, ignored, tolerance, f"{path}[{index}]")
    elif type(ours) is not type(theirs) or not (
        abs(ours - theirs) <= tolerance if isinstance(ours, float) else ours == theirs
    ):
        yield f"{path}: {ours!r} against {theirs!r}"


@pytest.fixture(scope="module")
def results(tiny):
    return run_all(laya, str(tiny), {"precision": "f32", "threads": 1})


def test_every_call_was_recorded(results):
    assert list(results) == list(RECORDED)


@pytest.mark.parametrize("call", RECORDED)
def test_call(results, call):
    ignored = {member for word, members in DIFFERENT.items() if word in call for member in members}
    found = differences(results[call], RECORDED[call], ignored, TOLERANCES.get(call, TOLERANCE))
    assert not (report := "\n".join(found)), report
