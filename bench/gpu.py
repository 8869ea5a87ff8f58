#!/usr/bin/env python3
"""Time whole calls on the GPU, from request text to response text.

    gpu.py [--build FOLDER] [--model FOLDER...] [--precision NAME...] [--peers time_gpu_peers.py]

A model gets the requests of workloads.jsonl, and 256 generated rows. Without --model it makes checkpoints of
the two published shapes, with seeded weights. Their tokenizer is a toy, so all their requests are generated,
with rows as long as the real ones.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tools"))

from gpu_library import Library, Model, in_one_row  # noqa: E402

QUESTION = {"type": "choice", "instructions": "Which team?", "criteria": ["bills", "bugs", "sales", "other"]}
SENTENCE = "my card shows two payments for one invoice so please send the money back to me this week or I go"
# Name, rows, tokens a row.
WORKLOADS = (("one", 1, 92), ("three", 3, 84), ("long", 1, 512), ("bulk", 50, 94), ("256 rows", 256, 96))


def request_of(states: list[str]) -> bytes:
    return in_one_row(json.dumps({"states": states, "questions": {"team": QUESTION}}).encode())


def token_counts(model: Model, request: bytes) -> list[int]:
    return [each["usage"]["input_tokens"] for each in json.loads(model.predict(request))["results"]]


def fitted_states(model: Model, rows: int, tokens: int) -> list[str]:
    """Distinct texts, each cut to the fewest characters that give its row `tokens` tokens."""
    choose = random.Random(tokens).choices
    texts = [" ".join(choose(SENTENCE.split(), k=tokens)) for _ in range(rows)]
    short = [0] * rows
    step = 1 << len(max(texts, key=len)).bit_length()
    while step := step // 2:
        counts = token_counts(
            model, request_of([text[: n + step] for text, n in zip(texts, short, strict=True)])
        )
        short = [n + step * (count < tokens) for n, count in zip(short, counts, strict=True)]
    return [text[: n + 1] for text, n in zip(texts, short, strict=True)]


def milliseconds(model: Model, request: bytes) -> float:
    start = time.perf_counter()
    model.predict(request)
    return (time.perf_counter() - start) * 1e3


def time_workloads(model: Model, written: dict[str, bytes]) -> None:
    print(f"  {'work':9}{'tokens':>7}{'median ms':>11}{'p99 ms':>9}{'questions/s':>13}")
    for name, rows, tokens in WORKLOADS:
        request = written.get(name) or request_of(fitted_states(model, rows, tokens))
        time.sleep(0.5)  # A full load lowers the clock for a while.
        times = sorted([milliseconds(model, request) for _ in range(33 if rows > 3 else 503)][3:])
        median = statistics.median(times)
        print(
            f"  {name:9}{sum(token_counts(model, request)):7}{median:11.3f}"
            f"{times[len(times) * 99 // 100]:9.3f}{rows / median * 1e3:13.0f}",
            flush=True,
        )


def read_workloads() -> dict[str, bytes]:
    requests = map(json.loads, (ROOT / "bench/workloads.jsonl").read_bytes().splitlines())
    named = {request.pop("name"): request for request in requests}
    return {name: in_one_row(json.dumps(request).encode()) for name, request in named.items()}


def time_new_lengths(model: Model) -> None:
    """The first call at each length, against later ones."""
    requests = [request_of([" ".join(["go"] * words)]) for words in range(0, 480, 7)]
    first = [milliseconds(model, request) for request in requests]
    later = [statistics.median(milliseconds(model, request) for _ in range(5)) for request in requests]
    extra = [new - old for new, old in zip(first, later, strict=True)]
    print(f"  a new length costs {statistics.median(extra):.3f} ms more, and at worst {max(extra):.3f}")


def time_model(
    library: Library, folder: Path, precision: str, cache: Path, written: dict[str, bytes]
) -> None:
    start = time.perf_counter()
    with Model(library, folder, precision=precision, cache=cache):
        first_opened = time.perf_counter() - start
    start = time.perf_counter()
    with Model(library, folder, precision=precision, cache=cache) as model:
        opened = time.perf_counter() - start
        first = milliseconds(model, request_of(["Hello"]))
        info = model.info()
        print(f"{folder.name}: {info['layers']} layers of {info['hidden_size']} on {info['processor']}")
        print(f"  {precision}: {info.get('precision_note', 'as asked')}")
        print(f"  opening takes {first_opened:.2f} s and then {opened:.2f}; a first call {first:.0f} ms")
        time_new_lengths(model)
        time_workloads(model, written)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build/gpu")
    parser.add_argument("--model", type=Path, nargs="+")
    parser.add_argument("--precision", nargs="+", default=["auto"])
    parser.add_argument("--peers", type=Path, help="a script that times PyTorch, to run afterwards")
    args = parser.parse_args()
    library = Library(args.build)
    if not (gpu := library.gpu())["available"]:
        sys.exit(f"No GPU to time: {gpu['reason']}")
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor() as pool:
        made = pool.map(
            lambda shapes: library.make_checkpoint(Path(temporary, shapes), "--shapes", shapes),
            [] if args.model else ["english", "multilingual"],
        )
        for folder in args.model or list(made):
            for precision in args.precision:
                written = read_workloads() if args.model else {}
                time_model(library, folder, precision, Path(temporary, "cache"), written)
    return subprocess.run([sys.executable, args.peers, "english"]).returncode if args.peers else 0


if __name__ == "__main__":
    sys.exit(main())
