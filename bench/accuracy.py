#!/usr/bin/env python3
"""Measure what a lower precision costs on labelled data: choices among 2 to 10 Banking77 intents.

    accuracy.py CHECKPOINT BANKING77_TEST.csv [CONTESTANT...]

A contestant is a precision, such as int4, or a file from `layac quantize`. Each is set against f32.
The data is at github.com/PolyAI-LDN/task-specific-datasets (Casanueva et al., 2020; CC BY 4.0).
"""

import argparse
import json
import random
import statistics
import subprocess
from pathlib import Path

from harness import BUILD, read_banking77

Probabilities = dict[str, float]


def make_questions(path: Path, count: int) -> tuple[list[str], list[str]]:
    """The requests and their right answers. They are the same in every run."""
    rows = [(text, label.replace("_", " ")) for text, label in read_banking77(path)]
    intents = sorted({intent for _, intent in rows})
    draw = random.Random(0)
    requests, truths = [], []
    for text, intent in draw.sample(rows, count):
        options = [intent, *draw.sample([other for other in intents if other != intent], draw.randint(1, 9))]
        draw.shuffle(options)
        question = {"type": "choice", "instructions": "What does the customer want?", "criteria": options}
        requests.append(json.dumps({"state": text, "questions": {"intent": question}}))
        truths.append(intent)
    return requests, truths


def answer(args: argparse.Namespace, contestant: str, requests: list[str]) -> list[Probabilities]:
    flags = [contestant] if Path(contestant).is_file() else [args.checkpoint, "--precision", contestant]
    flags += ["--threads", args.threads] if args.threads else []
    command = [args.layac, "predict", "--requests", "-", "--device", "cpu", "--model", *flags]
    lines = subprocess.check_output(command, input="\n".join(requests), text=True).splitlines()
    return [json.loads(line)["answers"]["intent"]["probabilities"] for line in lines]


def best(options: Probabilities) -> str:
    return max(options, key=options.__getitem__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("data", type=Path)
    parser.add_argument("contestants", nargs="*", default=["int8", "int4"])
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--threads")
    parser.add_argument("--layac", type=Path, default=BUILD / "layac")
    args = parser.parse_args()
    requests, truths = make_questions(args.data, args.count)
    exact = answer(args, "f32", requests)
    print("accuracy  mean change  p99 change  other choice")
    for contestant in ["f32", *args.contestants]:
        answers = exact if contestant == "f32" else answer(args, contestant, requests)
        pairs = list(zip(exact, answers, strict=True))
        changes = [max(abs(old[key] - new[key]) for key in old) for old, new in pairs]
        right = statistics.mean(
            best(options) == truth for options, truth in zip(answers, truths, strict=True)
        )
        moved = statistics.mean(best(old) != best(new) for old, new in pairs)
        mean, p99 = statistics.mean(changes), statistics.quantiles(changes, n=100)[-1]
        print(f"{right:8.1%}  {mean:11.4f}  {p99:10.4f}  {moved:12.1%}  {contestant}", flush=True)


if __name__ == "__main__":
    main()
