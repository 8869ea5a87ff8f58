"""What was made with one version of the starter keeps to it, though the name `starter` moves on.

The samples in tests/data/starter/v1, and the answers here, come from a release whose `starter` was v1.
"""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

import layac as laya
import package
from conftest import DATA
from engine import EXACT, FAILED
from serving import Server

SAMPLES = DATA / "starter/v1"
TEXT = "Where is the money that you owe me?"
ASKED = {"noul": {"type": "noul", "instructions": "A refund?"}}
REQUEST = {"state": TEXT, "questions": ASKED}
PLAIN = 0.4344
STORED = [
    ("taught", "taught.layac", 0.7852),  # The command and Python wrote the same bytes.
    ("calibration", "calibration.json", 0.468),
    ("calibration", "saved-by-python.json", 0.4245),  # It has no hash.
]

pytestmark = pytest.mark.usefixtures("starter")


def assert_answers(response, expected):
    assert response["answers"]["noul"]["noul"] == pytest.approx(expected, abs=2e-4)


def predict(layac, *flags):
    run = layac("predict", "--requests", "-", *flags, *EXACT, stdin=json.dumps(REQUEST))
    assert "another model" not in run.stderr
    return json.loads(run.stdout)


def teach(layac, verb, model, output, *flags):
    table = output.with_suffix(".csv")
    table.write_text("body,refund\n" + "".join(f"Refund {i},true\nHello {i},false\n" for i in range(5)))
    flags += ("--text", "body", "--gold", "refund", "--noul", "A refund?", "--model", model, *EXACT)
    layac(verb, table, "-o", output, *flags)
    return output


@pytest.mark.parametrize(("flag", "name", "expected"), STORED)
def test_the_command_keeps_to_v1(layac, flag, name, expected):
    assert_answers(predict(layac, f"--{flag}", SAMPLES / name, "--model", "starter"), expected)


@pytest.mark.parametrize("flags", [(), ("--model", "./absent,Starter"), ("--model", "english=starter")])
def test_however_the_model_is_named(layac, flags):
    assert_answers(predict(layac, "--taught", SAMPLES / "taught.layac", *flags), 0.7852)


@pytest.mark.parametrize(
    ("flag", "name", "status"),
    [("--taught", "taught.layac", FAILED), ("--calibration", "calibration.json", 0)],
)
def test_the_path_of_the_newest_gets_advice(layac, starter, flag, name, status):
    flags = ("--noul", "A refund?", flag, SAMPLES / name, "--model", starter, *EXACT)
    run = layac("predict", TEXT, *flags, status=status)
    assert "use the model starter@v1" in run.stdout + run.stderr


def test_a_file_that_was_taught_with_a_version_finds_it(layac, tmp_path):
    taught = teach(layac, "teach", "starter@v1", tmp_path / "t.layac", "--method", "model")
    assert predict(layac, "--taught", taught) == predict(layac, "--taught", taught, "--model", "starter@v1")


def test_a_server_follows_its_taught_file_to_the_newest(layac, starter, tmp_path):
    served = shutil.copy(SAMPLES / "taught.layac", tmp_path / "served.layac")
    with Server(layac, tmp_path, "--model", "starter", "--taught", served, "--device", "cpu") as server:
        assert_answers(server.ask(REQUEST, model="starter"), 0.7852)
        teach(layac, "teach", "starter", served, "--method", "model")
        server.process.send_signal(signal.SIGHUP)
        server.await_event("reloaded")
        expected = predict(layac, "--taught", served, "--model", starter)["answers"]["noul"]["noul"]
        assert_answers(server.ask(REQUEST, model="starter"), expected)


def write_as_first_released(path):
    """The starter that the stored jobs began on had no checksum in its header."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = re.sub(rb'"__metadata__": {.*?}, ', b"", data[8:start].rstrip(), count=1)
    header += b" " * (-(8 + len(header)) % 64)
    path.write_bytes(len(header).to_bytes(8, "little") + header + data[start:])


@pytest.mark.parametrize(("name", "model"), [("single", "starter"), ("routed", "english=starter")])
def test_a_job_ends_on_the_version_that_it_began_with(layac, tmp_path, name, model):
    folder = tmp_path / "layac/starter/v1"
    shutil.copytree(layac("pull", "starter@v1").stdout.strip(), folder)
    write_as_first_released(folder / "model.safetensors")
    os.utime(folder / "model.safetensors", (1700000000, 1700000000))  # A journal counts the weights' date.
    shutil.copy(SAMPLES / f"{name}.jsonl.resume", tmp_path)
    output = tmp_path / f"{name}.jsonl"
    rows = "".join(json.dumps({"state": text}) + "\n" for text in ("Refund my order, please.", TEXT))
    flags = ("--noul", "A refund?", "-o", output, "--resume", "--model", model, *EXACT)
    run = layac("label", *flags, stdin=rows, env={"HF_ASSETS_CACHE": tmp_path})
    assert "1 resumed" in run.stderr
    scores = [json.loads(line)["noul_score"] for line in output.read_text().splitlines()]
    assert scores == pytest.approx([0.2435, PLAIN], abs=2e-4)
    shutil.rmtree(folder)


@package.in_process
@pytest.mark.parametrize(("keyword", "name", "expected"), STORED)
def test_python_keeps_to_v1(keyword, name, expected):
    agent = laya.load("starter", **{keyword: SAMPLES / name}, **package.EXACT)
    assert_answers(agent.predict(TEXT, ASKED), expected)
    agent.reload()
    assert_answers(agent.predict(TEXT, ASKED), expected)


@package.in_process
def test_a_calibration_brings_its_version_to_an_agent(starter, tmp_path):
    agent = laya.load("starter", **package.EXACT)
    agent.save_calibration(tmp_path / "newest.json")
    agent.load_calibration(SAMPLES / "saved-by-python.json")
    assert_answers(agent.predict(TEXT, ASKED), 0.4245)
    agent.load_calibration(tmp_path / "newest.json")
    assert Path(agent.info["path"]) == starter


def test_a_damaged_starter_never_answers(layac, tmp_path):
    env = {"HF_ASSETS_CACHE": tmp_path}
    folder = Path(layac("pull", "starter", *EXACT, env=env).stdout.strip())
    expected = layac("predict", TEXT, "--noul", "A refund?", "-m", "starter", *EXACT, env=env).stdout
    with (folder / "model.safetensors").open("r+b") as weights:
        weights.seek(60 << 20)
        weights.write(bytes(1 << 20))
    assert "is damaged" in layac("info", folder, *EXACT, status=FAILED).stderr
    run = layac("predict", TEXT, "--noul", "A refund?", "-m", "starter", *EXACT, env=env)
    assert "repairing" in run.stderr and run.stdout == expected
    shutil.rmtree(folder)


def test_the_table_has_the_hash_of_each_version(layac, tmp_path):
    """Only the next version would show that the newest one's is wrong, and then too late."""
    root = DATA.parents[1]
    table = (root / "models/starter/versions.h").read_text()
    for version in (root / "models/starter").glob("v[0-9]*"):
        fitted = teach(layac, "calibrate", f"starter@{version.name}", tmp_path / "c.json")
        [line] = (each for each in table.splitlines() if f'{{"starter@{version.name}"' in each)
        assert json.loads(fitted.read_text())["model_hash"] in line
        assert json.loads((version / "rl_agent_config.json").read_text())["model_name"] in line
