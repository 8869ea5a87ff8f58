#!/usr/bin/env python3
"""Measure nDCG@10 of `layac rerank`, and of the order in which the candidates came.

    rank.py FOLDER [-- RERANK FLAGS]

FOLDER has documents.jsonl, with "id" and "text", and queries.jsonl, with "query" and two lists of ids:
"candidates" and "relevant".
"""

import argparse
import json
import math
import statistics
import subprocess
from pathlib import Path

from harness import BUILD

DEPTH = 10


def ndcg(order: list[int], relevant: list[int]) -> float:
    gains = [1 / math.log2(place + 2) for place in range(DEPTH)]
    found = sum(gain for gain, each in zip(gains, order, strict=False) if each in relevant)
    return found / sum(gains[: len(relevant)])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--build", type=Path, default=BUILD)
    args = parser.parse_intermixed_args()
    lines = {
        json.loads(line)["id"]: line for line in (args.folder / "documents.jsonl").read_text().splitlines()
    }
    before, after = [], []
    for case in map(json.loads, (args.folder / "queries.jsonl").read_text().splitlines()):
        command = [args.build / "layac", "rerank", "--text", "text", "--query", case["query"], *args.flags]
        rows = "\n".join(lines[each] for each in case["candidates"])
        ranked = subprocess.check_output(command, input=rows, text=True).splitlines()
        before.append(ndcg(case["candidates"], case["relevant"]))
        after.append(ndcg([json.loads(row)["id"] for row in ranked], case["relevant"]))
    print(
        json.dumps({"given": round(statistics.mean(before), 3), "reranked": round(statistics.mean(after), 3)})
    )


if __name__ == "__main__":
    main()
