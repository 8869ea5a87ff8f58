#!/usr/bin/env python3
"""Measure layac beside its peers on the CPU, and save the figures as JSON.

    compare.py CHECKPOINT [--parts speed,start,memory,threads,scaling] [--output FILE] [--chart FILE]

speed    Each workload, on each peer. The two take turns, and their fastest calls are compared.
start    The whole process for `short`, with a warm cache, against upstream's.
memory   The peak of resident memory of a whole process that answers `one`.
threads  Two threads against one.
scaling  Memory against a row's length, and time a row against the rows in a request.

Run it on an idle machine. The peers run under --python: see peer.py for what they need. Parts that are not
run keep their figures in an existing --output.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from chart import PEERS, draw
from harness import BUILD, ROOT, WORKLOADS, Json

TURN_MS = 1000
SETTLE_SECONDS = 0.3  # A peer's idle threads spin for a while.


@dataclass(frozen=True)
class Process:
    output: str
    time_ms: float
    peak_mib: float


def run_whole(command: Sequence[object], text: str) -> Process:
    """Runs a program from start to end. Its peak is at least this script's own, about 15 MiB."""
    with tempfile.TemporaryFile("w+") as source, tempfile.TemporaryFile("w+") as sink:
        source.write(text + "\n")
        source.seek(0)
        begun = time.perf_counter()
        child = subprocess.Popen([str(word) for word in command], stdin=source, stdout=sink)
        _, status, usage = os.wait4(child.pid, 0)
        time_ms = 1000 * (time.perf_counter() - begun)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            sys.exit(f"{command[0]} ended with {child.returncode}")
        sink.seek(0)
        return Process(sink.read(), time_ms, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def show(figures: Json) -> Json:
    figures = {key: round(value, 3) if isinstance(value, float) else value for key, value in figures.items()}
    print("  ".join(f"{key}={value}" for key, value in figures.items()), flush=True)
    return figures


class Contest:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.info: Json = json.loads(run_whole(self.layac("info", "--json"), "").output)["model"]

    def layac(self, *words: object, threads: int | None = None) -> list[object]:
        flags = {
            "--model": self.args.checkpoint,
            "--device": "cpu",
            "--precision": self.args.precision,
            "--isa": self.args.isa,
            "--threads": threads or self.args.threads,
        }
        return [self.args.layac, *words, *(word for pair in flags.items() if pair[1] for word in pair)]

    def peer(self, engine: str) -> list[str]:
        exports = self.args.exports / self.args.checkpoint.resolve().name
        words = [self.args.python, ROOT / "bench/peer.py", self.args.checkpoint, engine, exports]
        return [*map(str, words), str(self.info["threads"])]

    def bench(self, work: Json, runs: int, threads: int | None = None) -> Json:
        command = self.layac("bench", "--json", "--workloads", "-", "--runs", runs, threads=threads)
        line: Json = json.loads(run_whole(command, json.dumps(work)).output)
        return line

    def predict(self, work: Json) -> Process:
        request = {key: value for key, value in work.items() if key != "name"}
        return run_whole(self.layac("predict", "--requests", "-"), json.dumps(request))

    def duel(self, engine: str, ask_peer: Callable[[Json, int], Json], work: Json) -> Json:
        first = ask_peer(work, 1)
        runs = max(1, min(10, int(TURN_MS / first["times_ms"][0])))
        theirs: list[float] = []
        ours: list[Json] = []
        for _ in range(self.args.rounds):
            theirs += ask_peer(work, runs)["times_ms"]
            time.sleep(SETTLE_SECONDS)
            ours.append(self.bench(work, runs))
        best = min(ours, key=lambda line: line["min_ms"])
        if best["tokens"] != first["tokens"]:
            sys.exit(f"{work['name']}: layac read {best['tokens']} tokens, and {engine} {first['tokens']}")
        figures = {"workload": work["name"], "tokens": best["tokens"], "peer": engine, "peer_ms": min(theirs)}
        figures |= {"layac_ms": best["min_ms"], "ratio": min(theirs) / best["min_ms"]}
        if "peak_gops" in best:  # A disturbed measurement of the peak must not flatter the share.
            peak = max(line["peak_gops"] for line in ours)
            figures |= {"peak_gops": peak, "peak_share": best["peak_share"] * best["peak_gops"] / peak}
        return show(figures)

    def duels(self, engine: str) -> list[Json]:
        pipe = subprocess.PIPE
        with subprocess.Popen(self.peer(engine), stdin=pipe, stdout=pipe, text=True) as peer:

            def ask(work: Json, runs: int) -> Json:
                assert peer.stdin and peer.stdout
                print(json.dumps({"workload": work, "runs": runs}), file=peer.stdin, flush=True)
                reply: Json = json.loads(peer.stdout.readline() or sys.exit(f"{engine} failed"))
                return reply

            return [self.duel(engine, ask, WORKLOADS[name]) for name in self.args.workloads]

    def speed(self) -> list[Json]:
        return [row for engine in self.args.peers for row in self.duels(engine)]

    def upstream(self, work: Json) -> Process:
        return run_whole(self.peer("torch-f32"), json.dumps({"workload": work, "runs": 1}))

    def start(self) -> list[Json]:
        ours, theirs = [], []
        for _ in range(self.args.rounds):
            theirs.append(self.upstream(WORKLOADS["short"]).time_ms)
            ours += [self.predict(WORKLOADS["short"]).time_ms for _ in range(3)]
        return [show({"upstream_ms": min(theirs), "layac_ms": min(ours), "ratio": min(theirs) / min(ours)})]

    def memory(self) -> list[Json]:
        return [show({"workload": "one", "peak_mib": self.predict(WORKLOADS["one"]).peak_mib})]

    def threads(self) -> list[Json]:
        rows = []
        for name in self.args.workloads:
            runs = 1 if name == "bulk" else 3
            turns = [
                [self.bench(WORKLOADS[name], runs, threads)["min_ms"] for threads in (1, 2)]
                for _ in range(self.args.rounds)
            ]
            one, two = map(min, zip(*turns, strict=True))
            rows.append(show({"workload": name, "one_ms": one, "two_ms": two, "ratio": one / two}))
        return rows

    def scaling(self) -> list[Json]:
        rows = []
        long, short = WORKLOADS["long"], WORKLOADS["short"]
        for tokens in (self.args.most_tokens // part for part in (8, 4, 2, 1)):
            text = " ".join(long["states"] * (tokens // 900 + 1))  # layac warns that it cuts this.
            process = self.predict(long | {"states": [text], "max_len": tokens, "long_input": "truncate"})
            read = json.loads(process.output)["total_usage"]["input_tokens"]
            rows.append(show({"tokens": read, "peak_mib": process.peak_mib, "process_ms": process.time_ms}))
        for count in (self.args.most_rows // part for part in (64, 16, 4, 1)):
            line = self.bench(short | {"states": short["states"] * count}, 1)
            row_ms = min(line["cold_ms"], line["min_ms"]) / count
            rows.append(show({"rows": count, "row_ms": row_ms, "peak_mib": line["peak_memory_mib"]}))
        return rows


PARTS = ["speed", "start", "memory", "threads", "scaling"]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)

    def add_list(flag: str, known: Sequence[str]) -> None:
        def read(text: str) -> list[str]:
            if not set(text.split(",")) <= set(known):
                raise argparse.ArgumentTypeError(f"choose from {','.join(known)}")
            return text.split(",")

        parser.add_argument(flag, type=read, default=list(known), help=f"default: {','.join(known)}")

    parser.add_argument("checkpoint", type=Path)
    add_list("--parts", PARTS)
    add_list("--peers", list(PEERS))
    add_list("--workloads", list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3, help="turns that each contestant takes (3)")
    parser.add_argument("--layac", type=Path, default=BUILD / "layac")
    parser.add_argument("--python", type=Path, default=sys.executable, help="the Python that has the peers")
    parser.add_argument(
        "--exports", type=Path, default=BUILD / "peers", help="keeps the peers' converted models"
    )
    parser.add_argument("--precision", help="layac's; default: auto")
    parser.add_argument("--isa", help="caps layac's instruction set, and not the peers'")
    parser.add_argument("--threads", type=int, help="for all contestants; default: layac's")
    parser.add_argument("--most-tokens", type=int, default=8192, help="the longest row of `scaling` (8192)")
    parser.add_argument("--most-rows", type=int, default=1024, help="its largest request (1024)")
    parser.add_argument("--output", type=Path, help="JSON")
    parser.add_argument("--chart", type=Path, help="an SVG of `speed`")
    return parser.parse_args()


def main() -> None:
    args = read_arguments()
    contest = Contest(args)
    setup = {key: contest.info[key] for key in ("processor", "kernels", "precision", "threads")}
    setup = show({"model": args.checkpoint.resolve().name} | setup)
    results: Json = json.loads(args.output.read_text()) if args.output and args.output.exists() else {}
    if results.setdefault("setup", setup) != setup:
        sys.exit(f"{args.output} holds figures of another set-up: {results['setup']}")
    for part in args.parts:
        print(f"\n{part}")
        results[part] = getattr(contest, part)()
        if args.output:
            args.output.write_text(json.dumps(results, indent=1) + "\n")
    if args.chart:
        args.chart.write_text(draw(results))


if __name__ == "__main__":
    main()
