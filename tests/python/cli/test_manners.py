"""What holds for every command: suggestions, colour, and care for its inputs."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from engine import EXACT, USAGE

TABLE = ("rows.csv", "--text", "body")
GOLD = (*TABLE, "--gold", "team")
NOUL = ("--noul", "Is it?")
FILES = {
    "rows.csv": "body,team\n" + "".join(f"{team * 3} {i},{team}\n" for i in range(15) for team in "az"),
    "labels.txt": "a\nz\n",
    "schema.json": '{"properties": {"team": {"enum": ["a", "z"]}}}',
    "calibration.json": '{"temperature": [1, 1, 1]}',
    "model.q4": "never opened",
}


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_a_mistyped_flag_gets_a_suggestion(layac):
    for command in re.findall(r"^  ([a-z]+) {2,}", layac("--help").stdout, re.MULTILINE):
        flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", layac(command, "--help").stdout, re.MULTILINE)
        for flag in [*flags, "--help"]:
            swapped = flag[:-2] + flag[-1] + flag[-2]
            said = layac(command, swapped if swapped != flag else flag[:-1], status=USAGE).stderr
            assert f"did you mean {flag}?" in said, (command, said)


@pytest.mark.parametrize(
    ("command", "flag", "typed", "meant"),
    [
        ("predict", "--long-input", "scna", "scan"),
        ("teach", "--method", "embeder", "embedder"),
        ("serve", "--log", "event", "events"),
    ],
)
def test_so_does_a_mistyped_value(layac, command, flag, typed, meant):
    assert f"did you mean {meant}?" in layac(command, flag, typed, status=USAGE).stderr


def on_a_terminal(command, env, cwd):
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env, cwd=cwd) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # Linux reports the end as an error.
            while piece := os.read(ours, 65536):
                shown += piece
    os.close(ours)
    assert process.returncode in (0, 1), shown
    return shown


@pytest.mark.parametrize(
    "words",
    [
        ("predict", "text", *NOUL),
        ("label", *TABLE, *NOUL),
        ("eval", *GOLD),
        ("teach", *GOLD, "--method", "model", "-o", "out"),
        ("calibrate", *GOLD, "-o", "out"),
        ("lint", "--choice", "Which?", "a," + "long " * 99),
        ("info",),
        ("bench", "--only", "short", "--runs", 1),
    ],
    ids=lambda words: words[0],
)
def test_colour_follows_no_color_and_pipes(layac, speck, folder, words):
    colour = re.compile(rb"\033\[[\d;]*m")
    words = (*words, "--model", speck, *EXACT)
    command = [layac.path, *map(str, words)]
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    assert colour.search(on_a_terminal(command, env, folder))
    assert not colour.search(on_a_terminal(command, {**env, "NO_COLOR": "1"}, folder))
    piped = layac(*words, env=env, cwd=folder, status=None)
    assert "\033" not in piped.stdout + piped.stderr


@pytest.mark.parametrize(
    "words",
    [
        ("predict", "--choice", "Which?", "@-"),
        ("predict", "--questions", "-"),
        ("predict", "--requests", "-", "--calibration", "-"),
        ("label", "--text", "a", "--schema", "-"),
        ("eval", "--text", "a", "--gold", "b", "--questions", "-"),
    ],
    ids=" ".join,
)
def test_standard_input_gives_only_one_thing(layac, speck, words):
    given = '{"a": {"type": "noul", "instructions": "Is it?"}}'
    assert "standard input cannot give" in layac(*words, "-m", speck, stdin=given, status=USAGE).stderr


@pytest.mark.parametrize(
    "writing", [("label", *TABLE, "-o"), ("eval", *GOLD, "--report")], ids=["label", "eval"]
)
@pytest.mark.parametrize(
    "reading",
    [
        ("--choice", "Which?", "@labels.txt"),
        ("--schema", "schema.json"),
        (*NOUL, "--calibration", "calibration.json"),
        (*NOUL, "--model", "english=model.q4"),
    ],
    ids=lambda words: words[-2],
)
def test_no_input_is_overwritten(layac, speck, folder, writing, reading):
    name = re.split("[@=]", reading[-1])[-1]
    assert "is an input" in layac(*writing, name, *reading, "-m", speck, cwd=folder, status=USAGE).stderr
    assert (folder / name).read_text() == FILES[name]
