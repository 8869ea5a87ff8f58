"""The MLX module gives the CPU's answers. On Linux, MLX's CPU device is slow, so these take samples."""

import json
import os
import shutil
import sys

import numpy as np
import pytest

from compare_answers import read_recording
from conformance import RECORDINGS, check, predict_command, read_requests
from conftest import BUILD, Program
from engine import (
    CHOICE,
    EXACT,
    FAILED,
    NOUL,
    compile_plugin,
    logits,
    model_info,
    read_tensors,
    send,
    write_tensors,
)
from package import run_python

REQUESTS = read_requests(RECORDINGS / "requests.jsonl")
# Rows that share a group and rows that do not, every type, a window's edge, and more wanted rows than 8.
SAMPLE = ["three-types-together", "min-confidence-buckets", "options-11", "state-fits-exactly"]
ON_MLX = ("--device", "mlx")
AUTO = {"LAYAC_AUTO_GPU": "mlx"}


@pytest.fixture(scope="module")
def module():
    if not (BUILD / "liblayac-mlx.so").is_file():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("the MLX module is not built")


def needs_module(test):
    return pytest.mark.slow(pytest.mark.usefixtures("module")(test))


@pytest.fixture(scope="module")
def smallest(make_checkpoint):
    """Rotating its rows takes one pass at the width of 32, and two at the inner width."""
    shapes = ("--width", 32, "--inner-width", 96, "--heads", 1, "--layers", 2, "--head-layers", 1)
    return make_checkpoint(*shapes, "--max-len", 96, "--head-max-len", 64)


def test_a_missing_module_says_how_to_get_it(layac, tiny, tmp_path):
    alone = Program(tmp_path / "layac")
    shutil.copy(layac.path, alone.path)
    error = alone("info", tiny, *ON_MLX, status=FAILED).stderr
    assert "no MLX module" in error and "pip install" in error
    about, _ = model_info(alone, tiny, env=AUTO)
    assert about["device"] == "cpu" and "no MLX module" in about["device_note"]


@needs_module
@pytest.mark.parametrize(
    ("recording", "precision", "names"),
    [
        ("tiny", "f32", [*SAMPLE, "budgets-raised"]),  # The last has three blocks of queries.
        ("tiny-parallel", "f32", [*SAMPLE, "budgets-raised"]),
        ("tiny-parallel", "f16", SAMPLE),
        ("tiny", "int8", SAMPLE[2:]),
        ("starter", "f32", ["min-confidence-mid"]),
        ("starter", "f16", ["min-confidence-mid"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_recording(layac, recorded_model, recording, precision, names):
    cases = {case["id"]: case for case in read_recording(RECORDINGS / f"{recording}.jsonl")}
    command = predict_command(layac.path, recorded_model, *ON_MLX, "--precision", precision)
    comparison = check(command, REQUESTS, [cases[name] for name in names], precision)
    assert comparison.passed, comparison.report()


@needs_module
def test_a_padded_group_of_many_rows(layac, smallest):
    request = {"states": ["late " * n for n in range(9)], "questions": {"c": CHOICE}}
    exact, found = (
        [
            row["rows"][0]["logits"]
            for row in send(layac, smallest, request, flags=flags).responses[0]["results"]
        ]
        for flags in (EXACT, (*ON_MLX, "--precision", "f32"))
    )
    np.testing.assert_allclose(found, exact, atol=1e-4)


@needs_module
@pytest.mark.parametrize("bits", [8, 4])
def test_quantized_weights_are_used_as_stored(layac, smallest, tmp_path, bits):
    request = json.dumps({"state": "Late.", "questions": {"n": NOUL}})
    layac("quantize", smallest, "--bits", bits, "-o", tmp_path / "q", "--requests", "-", stdin=request)
    assert model_info(layac, tmp_path / "q", *ON_MLX)[0]["precision"] == f"int{bits}"
    exact = logits(layac, tmp_path / "q")
    assert logits(layac, tmp_path / "q", flags=ON_MLX) == pytest.approx(exact, abs=0.01)


@needs_module
def test_a_custom_kernel_reads_and_writes_its_buffers(layac, smallest, tmp_path):
    plugin = compile_plugin(tmp_path)
    found = logits(layac, smallest, flags=(*ON_MLX, "--precision", "f32", "--plugin", plugin))
    assert found == pytest.approx(logits(layac, smallest), abs=1e-3)


@needs_module
def test_auto_takes_it_after_one_check(layac, smallest, tmp_path):
    env = AUTO | {"LAYAC_CACHE": tmp_path}
    about, _ = model_info(layac, smallest, env=env)
    assert (about["device"], about["precision"]) == ("mlx", "f16")
    assert about["device_check"]["answers"] > 10
    (verdict,) = tmp_path.rglob("*trial-mlx*.entry")
    inode = verdict.stat().st_ino
    assert model_info(layac, smallest, env=env)[0]["device_check"] == about["device_check"]
    assert verdict.stat().st_ino == inode
    if sys.platform != "darwin":
        assert model_info(layac, smallest)[0]["device"] != "mlx"


@needs_module
def test_auto_passes_it_over_if_the_answers_differ(layac, smallest, tmp_path):
    model = shutil.copytree(smallest, tmp_path / "model")
    tensors, name = read_tensors(model), "encoder.layers.0.mlp.Wi.weight"
    kind, shape, data = tensors[name]
    too_large_for_f16_products = (np.frombuffer(data, np.float16) * 2000).tobytes()
    write_tensors(model, tensors | {name: (kind, shape, too_large_for_f16_products)})
    for first in (True, False):
        about, messages = model_info(layac, model, env=AUTO)
        assert about["device"] == "cpu" and "did not give the CPU's answers" in about["device_note"]
        assert ("did not give" in messages) == first


@needs_module
def test_an_embedder(tiny_embedder):
    import layac

    texts = ["Late.", "My order is late, and nobody answers."]
    exact, found = (
        layac.embed(texts, tiny_embedder, device=device, precision="f32") for device in ("cpu", "mlx")
    )
    np.testing.assert_allclose(found, exact, atol=1e-4)


@needs_module
def test_threads_share_it_and_a_child_of_fork_is_refused(smallest):
    program = """
import os, sys, layac
from concurrent.futures import ThreadPoolExecutor
questions = {"n": {"type": "noul", "instructions": "Late?"}}
agents = [layac.load(sys.argv[1], device="mlx") for _ in range(2)]
with ThreadPoolExecutor(4) as pool:
    results = list(pool.map(lambda n: agents[n % 2].predict("Late.", questions)["answers"], range(8)))
print(len({round(each["n"]["noul"], 2) for each in results}), flush=True)
if os.fork() == 0:
    try:
        agents[0].predict("Late.", questions)
    except layac.errors.DeviceError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    run = run_python("-c", program, smallest)
    distinct, refusal = run.stdout.splitlines()
    assert distinct == "1" and "does not survive fork" in refusal
