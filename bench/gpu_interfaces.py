#!/usr/bin/env python3
"""Measure how much of the GPU's speed each interface delivers, in questions a second on distinct rows.

    gpu_interfaces.py [--model FOLDER] [--rows N] [--parts label,requests,python,serve]

Each is compared with `layac bench` on 256 of the same rows, which have 86 tokens on average. None counts
opening the model. Without --model it makes a checkpoint of the English shapes, with seeded weights.
The server's clients ask one question a request, and share its machine. LAYAC_BUILD names the build folder.
"""

import argparse
import csv
import itertools
import json
import multiprocessing
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BUILD, ROOT, ask, run
from serve import Client, message, p99, serving

sys.path.append(str(ROOT / "python"))

PARTS = ["label", "requests", "python", "serve"]
QUESTIONS = {
    "team": {"type": "choice", "instructions": "Which team?", "criteria": ["bills", "bugs", "sales", "other"]}
}
MEAN_TOKENS = 86
BENCH_ROWS = 256
CLIENTS = ((1, 1), (4, 4), (8, 8), (8, 30))  # Processes, and the connections of each.
SERVE_SECONDS = 2
SPAWN_SECONDS = 1


def draw_states(count: int, flags: list[str]) -> tuple[list[str], float]:
    """Texts of varied lengths from the words of the example tickets, and the mean tokens of their rows."""
    with (ROOT / "examples/tickets.csv").open(encoding="utf-8", newline="") as file:
        words = [word for row in csv.DictReader(file) for word in row["body"].split()]
    draw = random.Random(1)

    def texts(count: int, length: float) -> list[str]:
        lengths = (round(length * draw.uniform(0.6, 1.4)) for _ in range(count))
        return [f"{i} {' '.join(draw.choices(words, k=k))}" for i, k in enumerate(lengths)]

    def mean_tokens(*groups: list[str]) -> list[float]:
        responses, _ = ask([{"states": states, "questions": QUESTIONS} for states in groups], flags)
        return [
            response["total_usage"]["input_tokens"] / len(states)
            for response, states in zip(responses, groups, strict=True)
        ]

    none, twenty = mean_tokens(texts(1000, 0), texts(1000, 20))
    states = texts(count, 20 * (MEAN_TOKENS - none) / (twenty - none))
    draw.shuffle(states)
    return states, mean_tokens(states[:2000])[0]


def ask_for_a_while(port: int, connections: int, states: list[str], start: float) -> list[float]:
    """The time of each request, in milliseconds. `start` is by the monotonic clock, which processes share."""
    requests = itertools.cycle([message({"state": state, "questions": QUESTIONS}) for state in states])
    clients = [Client(port) for _ in range(connections)]

    def keep_asking(client: Client) -> list[float]:
        times_ms = []
        time.sleep(max(start - time.monotonic(), 0))
        while time.monotonic() < start + SERVE_SECONDS:
            times_ms.append(client.time_ms(next(requests)))
        return times_ms

    with ThreadPoolExecutor(connections) as pool:
        return list(itertools.chain.from_iterable(pool.map(keep_asking, clients)))


class Interfaces:
    """Each part prints its figures."""

    def __init__(self, model: Path, rows: int, folder: Path) -> None:
        self.model = model
        self.folder = folder
        self.flags = ["--model", str(model), "--device", "cuda"]
        self.states, self.row_tokens = draw_states(rows, self.flags)
        workload = {"name": "rows", "states": self.states[:BENCH_ROWS], "questions": QUESTIONS}
        (folder / "workload.jsonl").write_text(json.dumps(workload) + "\n")
        command = [
            BUILD / "layac",
            "bench",
            "--workloads",
            folder / "workload.jsonl",
            "--runs",
            100,
            "--json",
        ]
        bench = json.loads(run(*command, *self.flags).stdout)
        self.bench_rate = bench["tokens_per_second"] / self.row_tokens
        print(f"{bench['processor']}, {bench['precision']}, rows of {self.row_tokens:.1f} tokens")
        self.report("bench", self.bench_rate)

    def report(self, name: str, rate: float, more: str = "") -> None:
        print(f"  {name:22}{rate:7.0f} a second {rate / self.bench_rate:6.0%}  {more}".rstrip(), flush=True)

    def label(self) -> None:
        table, questions = self.folder / "in.csv", self.folder / "questions.json"
        with table.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([text] for text in ["body", *self.states])
        questions.write_text(json.dumps(QUESTIONS))
        command = [BUILD / "layac", "label", table, "--text", "body", "--questions", questions]
        summary = run(*command, "-o", self.folder / "out.csv", *self.flags).stderr
        self.report("label", float(re.findall(r"(\d+) tokens/s", summary)[-1]) / self.row_tokens)

    def requests(self) -> None:
        """Responses come in bursts, so the rate is that of a line fitted to their times."""
        path = self.folder / "requests.jsonl"
        path.write_text("".join(json.dumps({"state": s, "questions": QUESTIONS}) + "\n" for s in self.states))
        command = [str(BUILD / "layac"), "predict", "--requests", str(path), *self.flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            times = [time.perf_counter() for line in process.stdout or () if b'"answers"' in line]
        if process.returncode != 0 or len(times) != len(self.states):
            sys.exit(f"predict answered {len(times)} of {len(self.states)} requests")
        self.report("predict --requests", 1 / statistics.linear_regression(range(len(times)), times).slope)

    def python(self) -> None:
        import layac  # The other parts need no built package.

        agent = layac.load(str(self.model), device="cuda")
        agent.predict_batch(self.states[:BENCH_ROWS], QUESTIONS)
        begun = time.perf_counter()
        results = agent.predict_batch(self.states, QUESTIONS)
        self.report("predict_batch", len(results) / (time.perf_counter() - begun))

    def serve(self) -> None:
        spawning = multiprocessing.get_context("spawn")  # This process may have used the GPU.
        with serving([BUILD / "layac", "serve", *self.flags]) as (port, _):
            for processes, connections in CLIENTS:
                start = time.monotonic() + SPAWN_SECONDS
                jobs = [(port, connections, self.states[i::processes], start) for i in range(processes)]
                with spawning.Pool(processes) as pool:
                    times_ms = list(itertools.chain.from_iterable(pool.starmap(ask_for_a_while, jobs, 1)))
                spread = f"median {statistics.median(times_ms):.2f} ms, P99 {p99(times_ms):.2f} ms"
                self.report(
                    f"serve, {processes * connections} clients", len(times_ms) / SERVE_SECONDS, spread
                )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("--parts", type=lambda text: text.split(","), default=PARTS)
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no part named {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not args.model:
            run(BUILD / "tests/make_checkpoint", folder / "english", "--shapes", "english")
        interfaces = Interfaces(args.model or folder / "english", args.rows, folder)
        for part in args.parts:
            getattr(interfaces, part)()


if __name__ == "__main__":
    main()
