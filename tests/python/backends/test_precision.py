"""`--precision auto` takes a fast precision only once it has kept the answers of the weights at hand."""

import json
import shutil

import pytest

from conftest import ROOT
from engine import (
    ON_CPU,
    REQUEST,
    change_config,
    logits,
    model_info,
    plant_fault,
    read_tensors,
    send,
    write_tensors,
)

# Just large enough for a proof, with short rows.
SHAPES = ("--width", 256, "--inner-width", 320, "--heads", 4, "--layers", 4, "--head-layers", 1)
SHAPES += ("--max-len", 48, "--head-max-len", 36)


@pytest.fixture(autouse=True)
def native(layac, isa):
    precisions = json.loads(layac("info", "--json").stdout)["system"]["devices"]["cpu"]["native_precisions"]
    if "int8" not in precisions:
        pytest.skip("this processor has no int8 instructions")
    return precisions


@pytest.fixture(scope="module")
def steady(make_checkpoint):
    folder = make_checkpoint(*SHAPES)
    change_config(folder / "rl_agent_config.json", {"temperature": [5, 5, 5], "temperature_by_options": {}})
    return folder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LAYAC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/packed"


def info(layac, model, *flags, **options):
    return model_info(layac, model, *ON_CPU, *flags, **options)


def entries(cache):
    return {path.stem.rsplit("-", 1)[1]: path for path in cache.glob("*-cpu-*.entry")}


@pytest.mark.each_isa
def test_pull_stores_a_pass_and_only_the_image_that_passed(layac, steady, cache):
    layac("pull", steady, *ON_CPU)
    (verdict,) = cache.glob("*verdict*.entry")
    stored = verdict.stat().st_ino, verdict.stat().st_ctime_ns
    model, said = info(layac, steady)
    assert (model["precision"], model["cache"], said) == ("int8", "found", "")
    assert model["proof"]["int8"]["passed"] and 0 < model["proof"]["int8"]["mean_change"] <= 0.01
    assert list(entries(cache)) == ["int8"]
    assert (verdict.stat().st_ino, verdict.stat().st_ctime_ns) == stored
    named = send(layac, steady, REQUEST, flags=(*ON_CPU, "--precision", "int8"))
    assert send(layac, steady, REQUEST, flags=ON_CPU).stdout == named.stdout


@pytest.mark.each_isa
def test_a_checkpoint_built_to_fail_is_not_run_in_int8(layac, driver, native, tmp_path, cache):
    driver("make_checkpoint")(tmp_path / "touchy", *SHAPES, "--logit-gain", 200)
    model, said = info(layac, tmp_path / "touchy")
    assert not model["proof"]["int8"]["passed"]
    passed = [name for name, figures in model["proof"].items() if figures["passed"]]
    assert list(entries(cache)) == (passed or ["f32"]) != ["int8"]
    assert model["precision_note"] in said
    assert info(layac, tmp_path / "touchy") == (model | {"cache": "found"}, "")


@pytest.mark.each_isa
@pytest.mark.parametrize(
    "faulty",
    [["encoder.layers.0.attn.Wo.weight"], ["encoder.layers.2.mlp.Wo.weight", "head.layers.0.linear2.weight"]],
    ids=["first", "middle-and-head"],
)
def test_only_the_steps_with_a_fault_lose_their_integers(layac, steady, tmp_path, cache, faulty):
    model = shutil.copytree(steady, tmp_path / "model")
    tensors = read_tensors(model)
    for name in faulty:
        plant_fault(tensors, name)
    write_tensors(model, tensors)
    figures, said = info(layac, model)
    assert {name: each["passed"] for name, each in figures["proof"].items()} == {"int8": False, "mixed": True}
    assert figures["raised_steps"] == dict.fromkeys(faulty, "f32")
    assert f"{len(faulty)} of its matrix products in floats" in said and list(entries(cache)) == ["mixed"]
    exact = logits(layac, model)
    assert logits(layac, model, flags=ON_CPU) == pytest.approx(exact, abs=0.2)
    assert logits(layac, model, flags=(*ON_CPU, "--precision", "int8")) != pytest.approx(exact, abs=0.2)


def test_weights_that_cannot_answer_get_a_verdict_of_their_own(layac, steady, tmp_path, cache):
    model = shutil.copytree(steady, tmp_path / "model")
    tensors = read_tensors(model)
    kind, shape, data = tensors["scorer.3.weight"]
    write_tensors(model, tensors | {"scorer.3.weight": (kind, shape, b"\xff" * len(data))})
    assert info(layac, model)[0]["precision"] == "f32"
    assert "not finite" in send(layac, model, REQUEST, flags=ON_CPU, status=5).stdout


@pytest.mark.parametrize("folder", ["", "/dev/null/cache"])
def test_with_no_cache_it_says_why_it_stays_in_f32(layac, steady, folder):
    model, said = info(layac, steady, env={"LAYAC_CACHE": folder})
    assert model["precision"] == "f32" and "proof" not in model
    assert "LAYAC_CACHE" in said


def test_a_tiny_model_or_a_named_precision_needs_no_proof(layac, tiny, steady, cache):
    assert info(layac, tiny)[0]["precision"] == "f32"
    assert info(layac, steady, "--precision", "int8")[0]["precision"] == "int8"
    assert not list(cache.glob("*verdict*"))


def test_the_built_in_sets_are_varied_and_share_no_state():
    proof, rounding = (
        [json.loads(line) for line in (ROOT / f"src/tuning/{name}.jsonl").read_text().splitlines()]
        for name in ("proof", "rounding")
    )
    states = [
        {json.dumps(state) for each in sample for state in each["states"]} for sample in (proof, rounding)
    ]
    assert not states[0] & states[1]
    for sample in (proof, rounding):
        types = {question["type"] for each in sample for question in each["questions"].values()}
        assert types == {"choice", "score", "noul"}


@pytest.mark.slow
@pytest.mark.each_isa
def test_the_starter_passes_in_int8(layac, starter, native):
    model, _ = info(layac, starter)
    assert (model["precision"], model["proof"]["int8"]["answers"]) == ("int8", 200)
