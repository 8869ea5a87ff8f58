"""What the benchmarks share: the build, the workloads, running the command, and reading Banking77."""

import csv
import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]
ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("LAYAC_BUILD", "build")
WORKLOADS: dict[str, Json] = {
    work["name"]: work for work in map(json.loads, (ROOT / "bench/workloads.jsonl").read_bytes().splitlines())
}
# For make_checkpoint: a model so small that nothing can hide behind it.
SPECK = ["--width", "64", "--heads", "1", "--inner-width", "32", "--layers", "1"]


def run(*command: object, stdin: str | None = None) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([str(word) for word in command], input=stdin, capture_output=True, encoding="utf-8")
    if done.returncode != 0:
        sys.exit(done.stderr or f"{command[0]} ended with {done.returncode}")
    return done


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def ask(requests: list[Json], flags: list[str]) -> tuple[list[Json], float]:
    """The responses of one `layac predict --requests`, and its CPU seconds, with opening the models."""
    lines = "".join(json.dumps(each) + "\n" for each in requests)
    before = children_seconds()
    output = run(BUILD / "layac", "predict", "--requests", "-", *flags, stdin=lines).stdout
    return [json.loads(line) for line in output.split("\n")[:-1]], children_seconds() - before


def read_banking77(path: Path) -> list[tuple[str, str]]:
    """Texts with their labels."""
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]
