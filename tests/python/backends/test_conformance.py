"""Answers equal upstream's recorded ones, and depend on neither the batch nor the threads."""

import json

import pytest

from compare_answers import read_recording
from conformance import RECORDINGS, answer, check, copy_as_parallel, predict_command, read_requests
from draw_requests import Drawer

REQUESTS = read_requests(RECORDINGS / "requests.jsonl")
DRAWN = [Drawer(seed).request().encode() for seed in range(30)]
slow, each_isa = pytest.mark.slow, pytest.mark.each_isa


def command(layac, model, precision, threads=1):
    return predict_command(
        layac.path, model, "--device", "cpu", "--precision", precision, "--threads", threads
    )


@pytest.mark.parametrize(
    ("recording", "precision"),
    [
        ("tiny", "f32"),
        ("tiny-parallel", "f32"),
        pytest.param("tiny", "bf16", marks=slow),
        pytest.param("starter", "f32", marks=slow),
        pytest.param("starter-parallel", "f32", marks=slow),
        pytest.param("starter@v1", "f32", marks=slow),
    ],
)
def test_recording(layac, recorded_model, recording, precision):
    cases = read_recording(RECORDINGS / f"{recording}.jsonl")
    assert [case["id"] for case in cases] == list(REQUESTS)
    comparison = check(command(layac, recorded_model, precision), REQUESTS, cases, precision)
    assert comparison.passed, comparison.report()


@slow
@each_isa
@pytest.mark.parametrize("recording", ["tiny-parallel", "starter"])
def test_recording_in_int8(layac, recorded_model, recording):
    test_recording(layac, recorded_model, recording, "int8")


@pytest.mark.parametrize("flags", [("--device", "ref"), ("--device", "cpu", "--isa", "portable")], ids=str)
def test_the_plain_back_ends(layac, tiny, flags):
    plain = predict_command(layac.path, tiny, "--precision", "f32", "--threads", 1, *flags)
    comparison = check(plain, REQUESTS, read_recording(RECORDINGS / "tiny.jsonl")[:4], "f32")
    assert comparison.passed, comparison.report()


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("layout", ["sequential", pytest.param("parallel", marks=slow)])
def test_the_same_bytes_alone_or_in_a_batch_on_any_threads(layac, driver, tiny, tmp_path, layout, precision):
    model = copy_as_parallel(tiny, tmp_path / "parallel") if layout == "parallel" else tiny

    def answered(lines):
        return [line for line in lines if not line.startswith(b'{"error"')]

    alone = answered(answer([driver("answer_lines").path, model, precision], DRAWN))
    assert len(alone) > len(DRAWN) / 2
    assert answered(answer(command(layac, model, precision), DRAWN)) == alone
    assert answered(answer(command(layac, model, precision, threads=2), DRAWN[::-1])) == alone[::-1]


@each_isa
def test_the_same_bytes_in_int8(layac, driver, tiny, tmp_path):
    test_the_same_bytes_alone_or_in_a_batch_on_any_threads(layac, driver, tiny, tmp_path, "parallel", "int8")


def test_a_list_of_states_gives_each_the_bytes_it_gets_alone(layac, tiny):
    questions = json.loads(REQUESTS["three-types-together"])["questions"]
    states = ["", "a b " * 40, [{"role": "user", "content": "hi"}], 7]
    requests = [{"states": states}, *({"state": state} for state in states)]
    lines = [json.dumps(each | {"questions": questions}).encode() for each in requests]
    together, *alone = answer(command(layac, tiny, "f32"), lines)
    assert together.startswith(b'{"results": [' + b", ".join(alone) + b"]")
    tokens = sum(json.loads(line)["usage"]["input_tokens"] for line in alone)
    assert json.loads(together)["total_usage"]["input_tokens"] == tokens
