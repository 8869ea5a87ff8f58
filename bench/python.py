#!/usr/bin/env python3
"""Measure the Python package: its import, what a call adds to C, and how it scales on Ray.

    python.py import UPSTREAM_PYTHON
    python.py call CHECKPOINT [--calls N]
    python.py ray CHECKPOINT [--rows N] [--actors 1,2]

import  The time until `load` can be called, in a new process, against laya's. The best of 5.
call    agent.predict against layac_predict on the same request, in turns, on one thread. The figure is
        the median of the differences. The C side is one call through ctypes.
ray     Rows a second with one thread an actor, on a local cluster of two nodes, against one process. The time
        runs from the first batch's start to the last one's end; starting the actors is given apart.

Run it on an idle machine. LAYAC_BUILD names the build folder.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

from harness import ROOT

sys.path[:0] = [str(ROOT / "python"), str(ROOT / "tools")]

STATE = "I was billed twice. Please refund the duplicate."
CRITERIA = ["billing", "technical", "sales"]
QUESTIONS = {
    "department": {"type": "choice", "instructions": "Who should handle this?", "criteria": CRITERIA}
}

TIMED = """import time
start, cpu = time.perf_counter(), time.process_time()
import {0}
{0}.load
{1}
print(time.perf_counter() - start, time.process_time() - cpu)"""


def time_import(python: str, module: str, then: str = "") -> list[float]:
    command, variables = [python, "-c", TIMED.format(module, then)], {**os.environ, "PYTHONPATH": sys.path[0]}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    runs = [subprocess.check_output(command, env=variables).split() for _ in range(5)]
    return [1000 * min(map(float, column)) for column in zip(*runs, strict=True)]


def measure_import(arguments: argparse.Namespace) -> None:
    ours = time_import(sys.executable, "layac", "layac.__version__")  # That loads the library.
    theirs = time_import(arguments.path, "laya")
    for clock, our_ms, their_ms in zip(("wall", "CPU"), ours, theirs, strict=True):
        print(f"{clock}: layac {our_ms:.1f} ms, laya {their_ms:.0f} ms, 1/{their_ms / our_ms:.0f}")


def measure_call(arguments: argparse.Namespace) -> None:
    import layac
    from layac import _library, _paths

    agent = layac.load(arguments.path, threads=1, precision=arguments.precision)
    predict = ctypes.CDLL(os.path.join(_paths.native_folder(), "liblayac.so.0")).layac_predict
    request, response = json.dumps({"state": STATE, "questions": QUESTIONS}).encode(), ctypes.c_char_p()
    context = agent._engine._idle[0][0]  # The same working memory, so that only Python differs.
    in_c = (context, agent._setup.model, request, ctypes.c_size_t(len(request)), None)
    place, clock = ctypes.byref(response), time.thread_time_ns
    pairs = []
    for _ in range(arguments.calls):
        start = clock()
        predict(*in_c, place)
        middle = clock()
        result = agent.predict(STATE, QUESTIONS)
        pairs.append(((middle - start) / 1000, (clock() - middle) / 1000))
        assert json.loads(_library.take_bytes(response)) == result
    added = statistics.median(python - c for c, python in pairs)
    print(f"C {statistics.median(c for c, _ in pairs):.0f} us of CPU time; Python adds {added:.1f} us")


def measure_ray(arguments: argparse.Namespace) -> None:
    import layac
    from ray_cluster import local_cluster

    path = os.path.abspath(arguments.path)
    how = {"threads": 1, "precision": arguments.precision}
    texts = [f"{STATE} Order {number}." for number in range(arguments.rows)]
    agent = layac.load(path, **how)
    start = time.perf_counter()
    expected = agent.predict_batch(texts, QUESTIONS)
    alone = len(texts) / (time.perf_counter() - start)
    print(f"one process: {alone:.0f} rows/s")
    with local_cluster(nodes=2, cpus_of_node=os.cpu_count() or 2):
        for actors in map(int, arguments.actors.split(",")):
            with tempfile.NamedTemporaryFile("r") as log:

                def note(ctx: Any, name: str = log.name) -> None:
                    with open(name, "a") as file:
                        print(time.time() - ctx.elapsed_ms / 1000, time.time(), file=file)

                began = time.time()
                options = {
                    "model": path,
                    "load": how,
                    "actors": actors,
                    "batch_size": 64,
                    "on_predict_end": note,
                }
                assert layac.ray.predict_batch(texts, QUESTIONS, **options) == expected
                times = list(map(float, log.read().split()))
            rate = len(texts) / (max(times) - min(times))
            print(
                f"{actors} actors: {rate:.0f} rows/s, {rate / alone:.2f}x; start {min(times) - began:.1f} s"
            )


def main() -> None:
    measures = {"import": measure_import, "call": measure_call, "ray": measure_ray}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("path")
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=2048)
    parser.add_argument("--actors", default="1,2")
    arguments = parser.parse_args()
    measures[arguments.measure](arguments)


if __name__ == "__main__":
    main()
