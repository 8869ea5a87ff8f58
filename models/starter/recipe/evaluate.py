"""Measure models on the test tasks, through the layac command. It needs no Python package."""

import argparse
import json
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from random import Random

from . import planner, public, records, written
from .mixture import Maker, from_tasks
from .questions import draw_plain
from .tasks import Case

BINS = 15


def suites(data: Path) -> Iterator[tuple[str, Maker]]:
    for name, tasks in public.read(data, "test").items():
        yield name, from_tasks(tasks, draw_plain)
    held_out = written.read("test")
    for kind in ("choice", "score", "noul"):
        yield f"written-{kind}", from_tasks([task for task in held_out if task.type == kind], draw_plain)
    yield "records", records.draw
    yield "planner", planner.draw


def answer(command: list[str], cases: list[Case]) -> list[list[float]]:
    """The probabilities of each case's options."""
    lines = [json.dumps({"state": case.state, "questions": {"q": case.question}}) for case in cases]
    output = subprocess.check_output([*command, "--requests", "-"], input="\n".join(lines), text=True)
    answers = [json.loads(line)["answers"]["q"] for line in output.splitlines()]
    return [[1 - a["noul"], a["noul"]] if "noul" in a else [*a["probabilities"].values()] for a in answers]


def figures(cases: list[Case], answers: list[list[float]]) -> tuple[float, float]:
    """Accuracy, and the expected calibration error of the top answer over bins of equal width."""
    rights, gaps = [], [0.0] * BINS
    for case, shares in zip(cases, answers, strict=True):
        top = max(shares)
        rights.append(case.target[shares.index(top)] == max(case.target))
        gaps[min(int(top * BINS), BINS - 1)] += top - rights[-1]
    return statistics.mean(rights), sum(map(abs, gaps)) / len(cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="where the public data is, or will be downloaded")
    parser.add_argument("models", nargs="+", help="names or checkpoint folders")
    parser.add_argument("--count", type=int, default=2000, help="cases of each suite")
    parser.add_argument("--suite", action="append", help="measure only this one; may be repeated")
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--layac", default=str(Path(__file__).resolve().parents[3] / "build/layac"))
    args = parser.parse_args()
    public.download(args.data)
    print(f"{'suite':16}accuracy    ECE  model")
    for name, draw in suites(args.data):
        if args.suite and name not in args.suite:
            continue
        r = Random(f"test {name}")
        cases = [draw(r) for _ in range(args.count)]
        for model in args.models:
            command = [args.layac, "predict", "--model", model, "--precision", args.precision]
            accuracy, error = figures(cases, answer(command, cases))
            print(f"{name:16}{accuracy:8.3f}{error:7.3f}  {model}", flush=True)


if __name__ == "__main__":
    main()
