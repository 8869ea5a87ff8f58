"""Completions and the man page."""

import re
import subprocess

import pytest


def complete(layac, *words):
    script = layac("reference", "bash").stdout
    script += 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _layac; echo "${COMPREPLY[@]}"'
    run = subprocess.run(
        ["bash", "-c", script, "-", "layac", *words], capture_output=True, text=True, check=True
    )
    return run.stdout.split()


def test_bash_completes(layac):
    assert complete(layac, "sn") == ["snake"]
    assert complete(layac, "predict", "--prec") == ["--precision"]
    assert complete(layac, "predict", "--precision", "in") == ["int8", "int4"]
    assert complete(layac, "pull", "--nou") == []


@pytest.mark.parametrize("flag", ["--long-input", "--many-options", "--preset"])
def test_offered_values_are_accepted(layac, tiny, flag):
    offered = complete(layac, "predict", flag, "")
    assert offered
    for value in offered:
        layac("predict", "hi", "--noul", "Is it?", "-m", tiny, "--precision", "int8", flag, value)


def test_the_man_page_has_every_flag(layac):
    sections = layac("reference", "man").stdout.replace("\\-", "-").split('.SH "layac ')[1:]
    commands = re.findall(r"^  ([a-z]+) {2,}", layac("--help").stdout, re.MULTILINE)
    assert [section.split('"')[0] for section in sections] == commands
    for command, section in zip(commands, sections, strict=True):
        for flag in re.findall(r"^  (?:-\w, )?(--[\w-]+)", layac(command, "--help").stdout, re.MULTILINE):
            assert f"{flag} " in section
