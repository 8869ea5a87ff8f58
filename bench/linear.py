#!/usr/bin/env python3
"""Measure how the time of each text stage grows, from a size to ten times that. Linear gives about 10.

    linear.py [--tokens N] [--options N]

The model is generated, and so small that no stage can hide behind it. Times are CPU time, the best of three,
less that of a trivial request. It needs the built tests. LAYAC_BUILD names the build folder.
"""

import argparse
import tempfile
from collections.abc import Callable

from harness import BUILD, SPECK, Json, ask, run

NOUL = {"q": {"type": "noul", "instructions": "So?"}}
SENTENCE = "It was [MASK] at the caf\u00e9. "


def scan(unit: str, tokens: int, rule: str = "layac") -> Json:
    return {"state": unit * (tokens // len(unit)), "questions": NOUL, "long_input": {"rule": rule}}


def narrow(count: int, method: str, label: str = "") -> Json:
    question = {"type": "choice", "instructions": "So?", "criteria": [f"{label}{i}" for i in range(count)]}
    return {"state": "Hello", "questions": {"q": question}, "many_options": method}


def stages(tokens: int, options: int) -> dict[str, Callable[[int], Json]]:
    turns = [{"content": SENTENCE}] * (tokens // 40)
    return {
        "truncate": lambda times: scan(SENTENCE, 30 * times * tokens) | {"long_input": "truncate"},
        "scan": lambda times: scan(SENTENCE, times * tokens),
        "scan, upstream's rule": lambda times: scan(SENTENCE, times * tokens, "upstream"),
        "scan, one word": lambda times: scan("xq", times * tokens),
        "scan, white space": lambda times: scan(" \t", times * tokens),
        "scan, combining marks": lambda times: scan("\u0301\u0323", times * tokens // 2),
        "scan, conversation": lambda times: scan(" ", 0) | {"state": turns * times},
        "tournament": lambda times: narrow(times * options, "tournament"),
        "tournament, all twins": lambda times: narrow(times * options, "tournament", "x " * 60),
        "shortlist": lambda times: narrow(times * options, "shortlist"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tokens", type=int, default=10_000)
    parser.add_argument("--options", type=int, default=1000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        model, embedder = f"{temporary}/model", f"{temporary}/embedder"
        for folder, *kind in ([model], [embedder, "--embedder"]):
            run(BUILD / "tests/make_checkpoint", folder, *SPECK, "--head-layers", 0, *kind)
        flags = ["-m", model, "--embedder", embedder]
        flags += ["--device", "cpu", "--precision", "f32", "--threads", "1"]

        def seconds(request: Json) -> float:
            return min(ask([request], flags)[1] for _ in range(3))

        floor = seconds(narrow(9, "shortlist"))
        print(f"{'stage':24}{'ms':>8}{'at 10x':>9}{'ratio':>7}")
        for name, make in stages(args.tokens, args.options).items():
            small, large = (1000 * (seconds(make(times)) - floor) for times in (1, 10))
            print(f"{name:24}{small:8.1f}{large:9.1f}{large / small:7.1f}", flush=True)


if __name__ == "__main__":
    main()
