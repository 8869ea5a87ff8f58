"""What the tests of the Python package share. They import it as `laya`, since `layac` is the command."""

import random
import sys
from pathlib import Path

import pytest

from conftest import ROOT, SANITIZED, Program

EXACT = {"device": "cpu", "precision": "f32", "threads": 1}

# Two classes in turn, which even the tiny embedder tells apart. No text is a near copy of another.
_draw = random.Random(0)
TWO_KINDS = ["".join(_draw.choices(letters, k=9)) for _ in range(12) for letters in ("abcdef", "uvwxyz")]

in_process = pytest.mark.skipif(
    SANITIZED, reason="Python cannot load a library that was built with a sanitizer"
)


def run_python(*arguments, env=None, **options):
    return Program(Path(sys.executable))(
        *arguments, env={"PYTHONPATH": ROOT / "python", **(env or {})}, **options
    )
