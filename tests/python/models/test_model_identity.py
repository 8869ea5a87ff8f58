"""An open model stays the model that it was, and its hash tells it from any that answers otherwise."""

import json
import shutil
import subprocess

import pytest

from conftest import DATA
from engine import (
    EXACT,
    FAILED,
    ON_CPU,
    REQUEST,
    USAGE,
    as_lines,
    change_config,
    compile_plugin,
    model_info,
)


@pytest.fixture
def model(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


@pytest.mark.parametrize(
    "way", ["f32", "int8", "int4", "no cache", "from the cache", "ref", "plug-in", "quantized"]
)
def test_an_open_model_survives_being_overwritten(layac, model, tmp_path, monkeypatch, way):
    flags = (*ON_CPU, "--precision", way) if way.startswith("int") else EXACT
    files = [path for path in model.rglob("*") if path.is_file()]
    if way == "no cache":
        monkeypatch.setenv("LAYAC_CACHE", "")
    elif way == "from the cache":
        assert model_info(layac, model, *flags)[0]["cache"] == "saved"
    elif way == "ref":
        flags = ("--device", "ref")
    elif way == "plug-in":
        flags += ("--plugin", compile_plugin(tmp_path))
    elif way == "quantized":
        model = shutil.copy(DATA / "quantized/v1/model.q4", tmp_path / "model.q4")
        files, flags = [model], ON_CPU

    command = [layac.path, "predict", "-m", model, "--requests", "-", "--rows", *map(str, flags)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:

        def ask():
            process.stdin.write(as_lines(REQUEST))
            return json.loads(process.stdout.readline())

        before = ask()
        assert "answers" in before
        for fill in (b"\x3c", b""):
            for path in files:
                path.write_bytes(fill * path.stat().st_size)
            assert ask() == before
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("encoder/config.json", {"rope_parameters": {"full_attention": {"rope_theta": 777.0}}}),
        ("encoder/config.json", {"rope_parameters": {"sliding_attention": {"rope_theta": 777.0}}}),
        ("encoder/config.json", {"norm_eps": 0.01}),
        ("encoder/config.json", {"num_attention_heads": 2}),
        ("tokenizer/tokenizer.json", {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True}}),
        ("tokenizer/tokenizer_config.json", {"cls_token": "[SEP]"}),
    ],
)
def test_a_calibration_notices_what_changes_the_answers(layac, tiny, model, tmp_path, name, changes):
    calibration = {"temperature": [1, 1, 1], "model_hash": model_info(layac, tiny, *EXACT)[0]["hash"]}
    (tmp_path / "c.json").write_text(json.dumps(calibration))
    command = ("predict", "a", "--noul", "b?", "-m", model, "--calibration", tmp_path / "c.json", *EXACT)
    assert "another model" not in layac(*command).stdout
    change_config(model / name, changes)
    assert "another model" in layac(*command).stdout


@pytest.mark.parametrize(
    ("env", "flags", "expected"),
    [
        ({"LAYA_DEVICE": " REF "}, (), {"device": "ref"}),
        ({"LAYA_DEVICE": "ref"}, ("--device", "cpu"), {"device": "cpu"}),
        ({"LAYA_DEVICE": "cpu", "LAYA_THREADS": "3"}, (), {"threads": 3}),
        ({"LAYA_THREADS": "3"}, ON_CPU, {"threads": 1}),
        ({"LAYA_CPU_AMP": "bfloat16"}, ON_CPU, {"precision": "bf16"}),
        ({"LAYA_CPU_AMP": "bf16"}, EXACT, {"precision": "f32"}),
        ({"LAYA_CUDA_AMP": "fp16", "LAYA_DEVICE": ""}, ON_CPU, {"precision": "f32"}),
    ],
)
def test_upstreams_variables_stand_in_for_flags(layac, tiny, env, flags, expected):
    assert model_info(layac, tiny, *flags, env=env)[0].items() >= expected.items()


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("LAYA_DEVICE", "xpu", USAGE),
        ("LAYA_DEVICE", "cuda:999", FAILED),
        ("LAYA_THREADS", "-1", USAGE),
        ("LAYA_CPU_AMP", "fp16", USAGE),
    ],
)
def test_a_variable_that_cannot_be_obeyed_is_refused(layac, tiny, name, value, status):
    assert name in layac("info", tiny, env={"LAYA_DEVICE": "cpu", name: value}, status=status).stderr
