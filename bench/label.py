#!/usr/bin/env python3
"""Measure layac label: its speed against layac bench, and its memory against the number of rows.

    label.py speed CHECKPOINT [--rows N] [--turns N] [FLAGS OF LAYAC...]
    label.py memory [--rows N]

speed   Distinct rows like those of the workload `bulk`, from a CSV to a CSV. The two commands take turns, and
        their best tokens a second are compared. Neither counts opening the model.
memory  The peak of resident memory at 10,000 rows and at --rows, all distinct and all sent for review. The
        checkpoint is generated, and so small that growth cannot hide behind it. It needs GNU time,
        and the built tests.

Run it on an idle machine. LAYAC_BUILD names the build folder.
"""

import argparse
import csv
import json
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from harness import BUILD, SPECK, WORKLOADS, run


def write_table(path: Path, texts: Iterable[str]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "body"])
        writer.writerows(enumerate(texts))


def labelling(folder: Path) -> list[object]:
    return [BUILD / "layac", "label", folder / "in.csv", "--text", "body", "-o", folder / "out.csv"]


def measure_speed(folder: Path, rows: int, turns: int, model: list[str]) -> None:
    states = WORKLOADS["bulk"]["states"]
    write_table(folder / "in.csv", (f"{states[i % len(states)]} {i // len(states)}" for i in range(rows)))
    (folder / "questions.json").write_text(json.dumps(WORKLOADS["bulk"]["questions"]))
    best_bench = best_label = 0.0
    for _ in range(turns):
        bench = json.loads(run(BUILD / "layac", "bench", "--only", "bulk", "--json", *model).stdout)
        summary = run(*labelling(folder), "--questions", folder / "questions.json", *model).stderr
        if "duplicate" in summary:
            sys.exit("the rows were not distinct")
        best_bench = max(best_bench, bench["tokens_per_second"])
        best_label = max(best_label, float(re.findall(r"(\d+) tokens/s", summary)[-1]))
    print(f"bench {best_bench:.0f} tokens/s, label {best_label:.0f} tokens/s: {best_label / best_bench:.1%}")


def measure_memory(folder: Path, rows: int) -> None:
    """GNU time reports the peak, because a child of Python would inherit Python's."""
    run(BUILD / "tests/make_checkpoint", folder / "model", *SPECK, "--head-layers", 1)
    flags = ["--choice", "?", "a,b", "--min-confidence", "1", "--review", folder / "review.csv"]
    flags += ["--model", folder / "model", "--device", "cpu", "--precision", "int8", "--threads", "1"]
    peaks = []
    for count in (1, 10_000, rows):  # The first run fills the cache of packed weights.
        write_table(folder / "in.csv", (f"{i:07}" for i in range(count)))
        report = run("/usr/bin/time", "-f", "%M", *labelling(folder), *flags).stderr
        peaks.append(int(report.split()[-1]) / 1024)
    print(f"10000 rows {peaks[1]:.1f} MiB, {rows} rows {peaks[2]:.1f} MiB: {peaks[2] / peaks[1]:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("part", choices=["speed", "memory"])
    parser.add_argument("checkpoint", nargs="?", default="starter")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--turns", type=int, default=3)
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.part == "speed":
            measure_speed(
                Path(folder), options.rows or 500, options.turns, ["--model", options.checkpoint, *flags]
            )
        elif flags:
            parser.error(f"memory takes no {flags[0]}")
        else:
            measure_memory(Path(folder), options.rows or 1_000_000)


if __name__ == "__main__":
    main()
