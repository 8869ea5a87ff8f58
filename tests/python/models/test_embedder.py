"""Sentence embedders: equal to `transformers` in any batch, and plain about what they cut or refuse."""

import base64
import json
import math
import shutil
import struct

import pytest

from conftest import DATA
from engine import EXACT, REQUEST, change_config, read_tensors, send, write_tensors

TEXTS = json.loads((DATA / "embedder/texts.json").read_text(encoding="utf-8"))
MODULES = "sentence_transformers.models."


@pytest.fixture
def embed(driver):
    def run(folder, texts, precision="f32", max_len=0):
        return json.loads(driver("embed")(folder, precision, max_len, stdin=json.dumps(texts)).stdout)

    return run


@pytest.fixture
def refusal(driver):
    return lambda folder, *more: driver("embed")(folder, "f32", *more, stdin='["a"]', status=1).stderr


@pytest.fixture
def copy(tiny_embedder, tmp_path):
    return shutil.copytree(tiny_embedder, tmp_path / "copy")


def recorded(name):
    blobs = map(base64.b64decode, json.loads((DATA / f"embedder/{name}.json").read_text()))
    return [struct.unpack(f"<{len(blob) // 4}f", blob) for blob in blobs]


def check(vectors, name, precision):
    for ours, theirs in zip(vectors, recorded(name), strict=True):
        pairs = list(zip(ours, theirs, strict=True))
        if precision == "f32":
            assert max(abs(a - b) for a, b in pairs) < 1e-5
        assert sum(a * b for a, b in pairs) > 0.998


def test_tiny_equals_transformers(embed, tiny_embedder):
    check(embed(tiny_embedder, TEXTS)["vectors"], "tiny", "f32")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "precision"),
    [("granite-english", "f32"), ("granite-english", "int8"), ("granite-multilingual", "f32")],
)
def test_granite_equals_transformers(embed, granite, name, precision):
    result = embed(granite(name), TEXTS, precision)
    assert result["dropped"] == [0] * len(TEXTS)
    check(result["vectors"], name, precision)


@pytest.mark.each_isa
def test_a_vector_does_not_depend_on_its_batch(embed, tiny_embedder):
    together = embed(tiny_embedder, TEXTS[:4], "int8")["vectors"]
    assert together == [embed(tiny_embedder, [text], "int8")["vectors"][0] for text in TEXTS[:4]]
    assert all(math.isclose(math.hypot(*vector), 1, abs_tol=1e-6) for vector in together)


def test_cut_text_is_counted(embed, tiny_embedder):
    result = embed(tiny_embedder, ["\1" * 6, "\1" * 9], max_len=8)  # A token a byte, and two special ones.
    assert result["dropped"] == [0, 3]
    assert result["vectors"][0] == result["vectors"][1]


def test_the_kinds_are_not_confused(layac, refusal, tiny, tiny_embedder):
    assert "is a Laya checkpoint" in refusal(tiny)
    run = send(layac, tiny_embedder, REQUEST, status=None)
    assert run.returncode != 0
    assert "embedder" in run.stdout + run.stderr
    assert '"kind": "embedder"' in layac("info", "-m", tiny_embedder, "--json", *EXACT).stdout


def test_an_embedder_is_pulled_by_name(layac, granite):
    folder = granite("granite-english")
    assert layac("pull", "granite-english", *EXACT, env={"HF_HUB_OFFLINE": "1"}).stdout.strip() == str(folder)


def test_no_room_is_refused(refusal, tiny_embedder):
    assert "leaves no room" in refusal(tiny_embedder, 2)


@pytest.mark.parametrize(
    "pooling", [{"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}, {"pooling_mode": "mean"}]
)
def test_other_pooling_is_refused(refusal, copy, pooling):
    (copy / "1_Pooling").mkdir()
    (copy / "1_Pooling/config.json").write_text(json.dumps(pooling))
    assert "1_Pooling/config.json" in refusal(copy)


def write_modules(folder, *last):
    modules = [
        {"type": MODULES + "Transformer", "path": ""},
        {"type": MODULES + "Pooling", "path": "1_Pooling"},
    ]
    (folder / "modules.json").write_text(json.dumps([*modules, *last]))


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ({"type": MODULES + "Dense", "path": "2_Dense"}, MODULES + "Dense is not supported"),
        ({"type": "custom.Normalize", "path": "2_Normalize"}, "custom.Normalize is not supported"),
        ({"type": MODULES + "Pooling", "path": "2_Pooling"}, '"2_Pooling"'),
        (None, 'no "type"'),
    ],
)
def test_a_module_that_would_be_skipped_is_refused(refusal, copy, module, cause):
    write_modules(copy, module)
    message = refusal(copy)
    assert "modules.json" in message and cause in message


def test_implemented_modules_change_nothing(layac, embed, tiny_embedder, copy, tmp_path):
    write_modules(copy, {"type": "sentence_transformers.base.modules.normalize.Normalize", "path": "2_N"})
    (copy / "1_Pooling").mkdir()
    (copy / "1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')
    assert embed(copy, ["a"]) == embed(tiny_embedder, ["a"])
    layac("quantize", copy, "-o", tmp_path / "all-files.layac")
    assert len(embed(tmp_path / "all-files.layac", ["a"], "int8")["vectors"]) == 1


def test_a_template_with_no_first_token_is_refused(refusal, copy):
    change_config(copy / "tokenizer.json", {"post_processor": None})
    assert "puts no token" in refusal(copy)


def test_damaged_weights_give_no_vector(refusal, copy):
    tensors = read_tensors(copy)
    kind, shape, data = tensors["final_norm.weight"]
    write_tensors(copy, tensors | {"final_norm.weight": (kind, shape, b"\xff\x7f" + data[2:])})
    assert "not finite" in refusal(copy)
