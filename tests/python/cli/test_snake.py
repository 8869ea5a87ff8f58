"""layac snake, on the tiny checkpoint, whose picks are as good as random."""

import json
import os
import pty
import select
import signal
import subprocess
import termios

import pytest

from engine import ON_CPU, USAGE

FLAGS = (*ON_CPU, "--precision", "int8")


def play(layac, model, *flags):
    figures = json.loads(layac("snake", "-m", model, *FLAGS, "--headless", "--json", *flags).stdout)
    assert figures.pop("moves_per_second") > 0
    return figures


def test_the_shield_saves_a_blind_player(layac, tiny):
    shielded = play(layac, tiny, "--moves", 100, "--seed", 7)
    assert list(shielded) == ["moves", "deaths", "score", "interventions"]
    assert (shielded["moves"], shielded["deaths"]) == (100, 0)
    assert shielded["interventions"] > 0
    assert play(layac, tiny, "--moves", 100, "--seed", 7) == shielded
    alone = play(layac, tiny, "--moves", 100, "--seed", 7, "--no-shield")
    assert alone["deaths"] > 0
    assert alone["interventions"] == 0


def test_bad_usage(layac, tiny):
    assert "--headless" in layac("snake", "-m", tiny, *FLAGS, status=USAGE).stderr
    assert "whole number" in layac("snake", "--seed", "1x", status=USAGE).stderr


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        assert select.select([terminal], [], [], 60)[0], f"{text} never came"
        seen += os.read(terminal, 65536)


@pytest.mark.parametrize("ending", ["q", signal.SIGINT, signal.SIGTERM])
def test_keys_work_and_the_terminal_is_restored(layac, tiny, ending):
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)
    command = [layac.path, "snake", "-m", tiny, *map(str, FLAGS)]
    game = subprocess.Popen(command, stdin=theirs, stdout=theirs, env={**os.environ, "TERM": "xterm"})
    try:
        read_until(ours, b"(no limit)")
        assert termios.tcgetattr(theirs) != before
        for keys, shown in [(b"-", b"(limit 80)"), (b"\033[B", b"(limit 40)"), (b" ", b"paused")]:
            os.write(ours, keys)
            read_until(ours, shown)
        os.write(ours, b"r")
        read_until(ours, b"Moves      0")
        if ending == "q":
            os.write(ours, b"q")
        else:
            game.send_signal(ending)
        read_until(ours, b"\033[?25h\033[?1049l")
        assert game.wait(60) == (0 if ending == "q" else -ending)
        assert termios.tcgetattr(theirs) == before
    finally:
        game.kill()
        game.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.slow
def test_the_starter_plays_well_with_no_shield(layac, starter):
    figures = play(layac, starter, "--moves", 300, "--seed", 1, "--no-shield")
    assert figures["deaths"] == 0
    assert figures["score"] >= 15
