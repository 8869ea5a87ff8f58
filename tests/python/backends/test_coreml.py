"""Exported packages give upstream's answers. The NumPy evaluator stands in for Core ML, also on a Mac."""

import json
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import layac as laya
from compare_answers import compare, read_recording
from conformance import RECORDINGS, UPSTREAMS_KEYWORDS, read_requests
from conftest import DATA
from engine import CHOICE, NOUL, read_tensors, write_tensors
from layac import coreml, errors

pytestmark = pytest.mark.slow

REQUESTS = read_requests(RECORDINGS / "requests.jsonl")
SAMPLE = ["three-types-together", "min-confidence-buckets", "options-11", "row-of-66-tokens", "noul-default"]
FEW = [{"state": f"Order {7**n} is late.", "questions": {"c": CHOICE, "n": NOUL}} for n in range(4)]
SHAPES = ("--width", 64, "--inner-width", 75, "--heads", 2, "--layers", 2, "--head-layers", 1)


@pytest.fixture(autouse=True)
def linux(monkeypatch):
    monkeypatch.setattr("layac.coreml._runtime.has_core_ml", lambda: False)


@pytest.fixture
def calls(monkeypatch):
    """Puts the evaluator behind the signatures of coremltools. Lists the function that ran each row."""
    import coremltools as ct

    from layac.coreml._evaluator import Evaluator

    ran = []

    def open_function(path, compute_units, function_name):
        evaluator = Evaluator(Path(path), function_name)
        return mock.Mock(predict=lambda inputs: ran.append(function_name) or evaluator.predict(inputs))

    for owner, name, fake in (
        (ct.utils, "compile_model", shutil.copytree),
        (ct.models, "CompiledMLModel", open_function),
    ):
        monkeypatch.setattr(owner, name, mock.create_autospec(getattr(owner, name), side_effect=fake))
    monkeypatch.setattr("layac.coreml._runtime.has_core_ml", lambda: True)
    return ran


@pytest.fixture(scope="module")
def small(make_checkpoint):
    return make_checkpoint(*SHAPES)


def load(model, device="coreml", **options):
    return laya.load(model, device=device, precision="f32", threads=1, **options)


def logits(agent, state="Order 7 is late."):
    return agent.predict(state, {"c": CHOICE}, rows=True)["rows"][0]["logits"]


@pytest.mark.parametrize(
    ("recording", "lengths", "functions"),
    [
        ("tiny", [48, 96], [48] * 4 + [96] * 3),  # Three rows are longer, and go to the CPU.
        ("tiny-parallel", [160], [160] * 10),
        ("starter", [80], [80] * 10),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_recording(recorded_model, calls, tmp_path, recording, lengths, functions):
    coreml.export(recorded_model, tmp_path / "m.mlpackage", lengths=lengths, measure=False)
    agent = load(recorded_model, f"coreml:{tmp_path / 'm.mlpackage'}")
    cases = [case for case in read_recording(RECORDINGS / f"{recording}.jsonl") if case["id"] in SAMPLE]
    lines = [
        json.dumps(agent.predict(**UPSTREAMS_KEYWORDS | json.loads(REQUESTS[case["id"]]))).encode()
        for case in cases
    ]
    comparison = compare(cases, lines, "fast", with_rows=False)
    assert comparison.passed, comparison.report()
    assert sorted(calls) == [f"tokens_{length}" for length in functions]


@pytest.mark.usefixtures("starter")
def test_a_package_keeps_to_the_starter_that_it_was_exported_from(calls, tmp_path):
    coreml.export("starter@v1", tmp_path / "m.mlpackage", lengths=[48], measure=False)
    agent = load("starter", f"coreml:{tmp_path / 'm.mlpackage'}")
    assert logits(agent) == pytest.approx(logits(load("starter@v1", "cpu")), abs=0.05)
    assert calls == ["tokens_48"]


def test_the_device_exports_once_and_never_cuts_a_row(calls, small, tmp_path, monkeypatch):
    monkeypatch.setattr("layac.coreml.LENGTHS", (48, 64))
    agent, exact = load(small, cache_dir=tmp_path), load(small, "cpu")
    assert agent.device == "coreml"
    assert logits(agent) == pytest.approx(logits(exact), abs=0.01)
    assert logits(agent, "late " * 100) == logits(exact, "late " * 100)
    assert len(calls) == 1

    (weights,) = tmp_path.glob("coreml/*.mlpackage/**/weight.bin")
    assert weights.stat().st_size < 1.2 * (small / "model.safetensors").stat().st_size  # Stored once.
    with mock.patch("layac.coreml._export.write", side_effect=AssertionError):
        agent.reload()


def test_norms_take_values_of_30000(small, tmp_path, monkeypatch):
    model = shutil.copytree(small, tmp_path / "model")
    tensors, name = read_tensors(model), "encoder.embeddings.tok_embeddings.weight"
    kind, shape, data = tensors[name]
    values = np.frombuffer(data, np.float16).astype(np.float32)
    huge = (values * (30000 / np.abs(values).max())).astype(np.float16)
    write_tensors(model, tensors | {name: (kind, shape, huge.tobytes())})
    report = coreml.export(model, tmp_path / "safe.mlpackage", lengths=[64], requests=FEW)
    assert report["passed"] and report["max_change"] < 0.002 and report["rows_in_package"] == 8

    monkeypatch.setattr("layac.coreml._graph.NORMED_MAX", 30000)
    assert not coreml.export(model, tmp_path / "plain.mlpackage", lengths=[64], requests=FEW)["passed"]


def test_fewer_bits_are_smaller_and_move_answers_more(small, tmp_path):
    reports = [
        coreml.export(small, tmp_path / f"{bits}.mlpackage", lengths=[64], bits=bits, requests=FEW)
        for bits in (8, 6, 4)
    ]
    assert reports[0]["bytes"] > reports[1]["bytes"] > reports[2]["bytes"]
    assert 0 < reports[0]["mean_change"] < reports[2]["mean_change"] < 0.1
    assert reports[0]["passed"]


def test_a_stored_package_runs_and_uses_the_operations_of_ios_18(calls):
    import coremltools as ct

    from layac.coreml._evaluator import OPERATIONS

    model, package = DATA / "quantized/v1/model.q4", DATA / "coreml/v1/model.mlpackage"
    assert logits(load(model, f"coreml:{package}")) == pytest.approx(logits(load(model, "cpu")), abs=0.05)
    assert calls == ["tokens_64"]
    # The evaluator fails on any other operation, so this holds for every package that these tests run.
    registry = ct.converters.mil.mil.ops.registry.SSAOpRegistry.core_ops
    assert all(ct.target.iOS18 in registry[name] for name in OPERATIONS)


def test_the_wrong_package_is_refused(calls, small, tmp_path):
    with pytest.raises(errors.ModelError, match="another checkpoint"):
        load(small, f"coreml:{DATA / 'coreml/v1/model.mlpackage'}")
    with pytest.raises(errors.NotFoundError, match="no Core ML package"):
        load(small, f"coreml:{tmp_path}")
    damaged = shutil.copytree(DATA / "coreml/v1/model.mlpackage", tmp_path / "damaged.mlpackage")
    next(damaged.rglob("*.mlmodel")).write_bytes(b"\xff" * 9)
    with pytest.raises(errors.ModelError, match="damaged"):
        load(small, f"coreml:{damaged}")


def test_what_is_missing_is_named(small, monkeypatch):
    with pytest.raises(errors.DeviceError, match="macOS 15"):
        load(small)
    monkeypatch.setitem(sys.modules, "coremltools", None)
    with pytest.raises(errors.DeviceError, match=r"pip install 'layac\[coreml\]'"):
        load(small)


def test_bad_arguments_write_nothing(small, tmp_path):
    (tmp_path / "taken.mlpackage").mkdir()
    for name, options, words in [
        ("taken.mlpackage", {}, "exists"),
        ("m.zip", {}, "must end in"),
        ("m.mlpackage", {"bits": 5}, "8, 6 or 4"),
        ("m.mlpackage", {"lengths": []}, "from 2 to 8192"),
        ("m.mlpackage", {"lengths": [64, 10**9]}, "from 2 to 8192"),
    ]:
        with pytest.raises(errors.ArgumentError, match=words):
            coreml.export(small, tmp_path / name, **options)
    assert [path.name for path in tmp_path.rglob("*")] == ["taken.mlpackage"]
