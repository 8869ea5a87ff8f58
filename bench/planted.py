#!/usr/bin/env python3
"""Plant a request in unrelated text, and ask about it with and without the plant, by each rule of a scan.

    planted.py DATA [--cases N] [--tokens N] [--rules layac,upstream] [FLAGS OF LAYAC...]

DATA holds banking77/test.csv, whose queries are the plants, and sst5/sst_test.txt. The unrelated text is, in
turn, film reviews from there, the Apache licence, and generated meeting notes. The plant is, in turn, at the
start, the middle and the end. The question names the plant's intent. A passage points at the plant if it
holds at least half of it. LAYAC_BUILD names the build folder.
"""

import argparse
import itertools
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, Json, ask, read_banking77

CHARACTERS_A_TOKEN = 4.6
PEOPLE = ["The design team", "Our Lisbon office", "The night shift", "A contractor", "The committee"]
DEEDS = ["reviewed", "postponed", "presented", "asked for more time on", "signed off on", "had doubts about"]
TOPICS = ["the garden plan", "next year's rota", "the new logo", "the fire drill", "the seating chart"]
TIMES = ["on Monday", "before lunch", "after a short debate", "with no objections", "for the third time"]


@dataclass
class Case:
    question: Json
    plain: str
    planted: str
    plant: range


def sentences(kind: int, data: Path, draw: random.Random) -> Iterator[str]:
    if kind == 0:
        pool = [line.split("\t")[1] for line in (data / "sst5/sst_test.txt").read_text("utf-8").splitlines()]
    elif kind == 1:
        licence = (ROOT / "LICENSE").read_text("utf-8")
        pool = re.split(r"(?<=\.) ", " ".join(licence.split()))
    else:
        pool = [" ".join(map(draw.choice, (PEOPLE, DEEDS, TOPICS, TIMES))) + "." for _ in range(500)]
    return itertools.islice(itertools.cycle(pool), draw.randrange(len(pool)), None)


def make_case(number: int, data: Path, queries: list[tuple[str, str]], tokens: int) -> Case:
    draw = random.Random(number)
    plant, label = draw.choice(queries)
    plant = plant.strip()
    source = sentences(number % 3, data, draw)
    filler: list[str] = []
    while sum(map(len, filler)) + len(filler) < tokens * CHARACTERS_A_TOKEN:
        filler.append(next(source))
    place = number // 3 % 3 * len(filler) // 2
    start = sum(map(len, filler[:place])) + place
    topic = label.replace("_", " ").lower().rstrip("?")
    return Case(
        {"type": "noul", "instructions": f"Does the customer ask about {topic}?"},
        " ".join(filler),
        " ".join([*filler[:place], plant, *filler[place:]]),
        range(start, start + len(plant)),
    )


def points_at(passage: Json, plant: range) -> bool:
    return bool(min(passage["end"], plant.stop) - max(passage["start"], plant.start) >= len(plant) / 2)


def measure(rule: str, cases: list[Case], flags: list[str]) -> str:
    requests = [
        {"state": state, "questions": {"q": case.question}, "long_input": {"method": "scan", "rule": rule}}
        for case in cases
        for state in (case.plain, case.planted)
    ]
    responses, seconds = ask(requests, flags)
    answers = [each["answers"]["q"] for each in responses]
    false_yeses = sum(answer["noul"] >= 0.5 for answer in answers[::2]) / len(cases)
    found = sum(answer["noul"] >= 0.5 for answer in answers[1::2]) / len(cases)
    pointed = [
        points_at(answer["passage"], case.plant) for answer, case in zip(answers[1::2], cases, strict=True)
    ]
    passage = sum(len(answer["passage"]["text"]) for answer in answers) / len(answers)
    tokens = sum(each["usage"]["state_tokens"] for each in responses) / len(responses)
    return (
        f"{rule:10}{(found + 1 - false_yeses) / 2:17.3f}{found:7.2f}{false_yeses:13.2f}"
        f"{sum(pointed) / len(cases):9.2f}{passage:15.0f}{tokens:14.0f}{seconds / len(requests):7.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", type=int, default=90)
    parser.add_argument("--tokens", type=int, default=3000)
    parser.add_argument("--rules", default="layac,upstream")
    args, flags = parser.parse_known_args()
    queries = read_banking77(args.data / "banking77/test.csv")
    cases = [make_case(number, args.data, queries, args.tokens) for number in range(args.cases)]
    print("rule      balanced accuracy  found  false yeses  pointed  passage chars  state tokens  CPU s")
    for rule in args.rules.split(","):
        print(measure(rule, cases, flags), flush=True)


if __name__ == "__main__":
    main()
