"""The backward pass and the optimizer, against what PyTorch computed in doubles. See gradients.py."""

import json

import numpy as np
import pytest

from gradients import MODELS, RECORDING, Pass, sketch

EVERYTHING = 1 << 30


@pytest.fixture(scope="module")
def models(make_checkpoint):
    return {name: make_checkpoint(*options) for name, options in MODELS.items()}


@pytest.fixture
def run(driver, models, tmp_path):
    def one_pass(name, precision="f32", threads=1, kept_bytes=EVERYTHING, sequences=3):
        path = tmp_path / "numbers"
        return Pass(
            driver("gradients")(models[name], path, precision, threads, kept_bytes, sequences).stdout, path
        )

    return one_pass


@pytest.mark.each_isa
@pytest.mark.parametrize("name", MODELS)
def test_every_gradient_is_pytorchs(run, name):
    ours, recorded = run(name), json.loads(RECORDING.read_text())[name]
    own = {**dict(ours.factors(ours.gradients)), "output": ours.output, "moves": ours.moved - ours.values}
    assert own.keys() == recorded.keys()
    for key, theirs in recorded.items():
        # Adam divides by a gradient's size, so the rounding of one near 0 is magnified.
        assert np.abs(sketch(own[key]) - theirs).max() < (2e-3 if key == "moves" else 2e-5) * theirs[0], key


@pytest.mark.each_isa
@pytest.mark.parametrize(("precision", "tolerance"), [("bf16", 0.02), ("int8", 0.06)])
@pytest.mark.parametrize("name", ["parallel", "embedder"])
def test_rounded_products_stay_near(run, name, precision, tolerance):
    exact, rounded = run(name).gradients, run(name, precision).gradients
    assert 0 < np.linalg.norm(rounded - exact) < tolerance * np.linalg.norm(exact)


@pytest.mark.parametrize("precision", ["f32", "bf16", "int8"])
@pytest.mark.parametrize("name", MODELS)
def test_threads_recomputing_and_batches_change_no_bit(run, name, precision):
    first = run(name, precision)
    for threads, kept_bytes, sequences in (3, 0, 3), (2, 900_000, 1), (1, 1_500_000, 2):
        other = run(name, precision, threads, kept_bytes, sequences)
        assert other.gradients.tobytes() == first.gradients.tobytes()
        assert other.moved.tobytes() == first.moved.tobytes()
