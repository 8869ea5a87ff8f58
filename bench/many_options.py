#!/usr/bin/env python3
"""Measure accuracy and time on Banking77's 77 labels, with no examples, by each way to take many options.

    many_options.py DATA [--split test] [--rows N] [--ways auto,fit,...] [FLAGS OF LAYAC...]

DATA holds banking77/train.csv and test.csv, from github.com/PolyAI-LDN/task-specific-datasets. Each text is a
request of its own. Time is CPU time, and includes opening the models and embedding the options.
LAYAC_BUILD names the build folder.
"""

import argparse
import random
from pathlib import Path

from harness import ask, read_banking77

WAYS: dict[str, object] = {
    "auto": "auto",
    "fit": "fit",
    "tournament": "tournament",
    "embedder": {"method": "shortlist", "blend": 0},
    "upstream-shortlist": {"method": "shortlist", "rule": "upstream"},
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--rows", type=int, help="a seeded sample; default: all")
    parser.add_argument("--ways", default="auto,fit", help=f"of {', '.join(WAYS)}")
    args, flags = parser.parse_known_args()
    rows = read_banking77(args.data / f"banking77/{args.split}.csv")
    labels = sorted({label for _, label in rows})
    rows = random.Random(0).sample(rows, args.rows or len(rows))
    questions = {"q": {"type": "choice", "instructions": "What does the customer want?", "criteria": labels}}

    print(f"{len(rows)} rows\n{'way':20}accuracy  mean confidence  CPU ms a row")
    for way in args.ways.split(","):
        requests = [{"state": text, "questions": questions, "many_options": WAYS[way]} for text, _ in rows]
        responses, seconds = ask(requests, flags)
        answers = [each["answers"]["q"] for each in responses]
        right = sum(answer["choice"] == label for answer, (_, label) in zip(answers, rows, strict=True))
        confidence = sum(answer["answer_confidence"] for answer in answers) / len(rows)
        print(
            f"{way:20}{right / len(rows):8.3f}{confidence:17.3f}{1000 * seconds / len(rows):14.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
