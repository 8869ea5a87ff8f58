#!/usr/bin/env python3
"""Measure layac teach on Banking77 and CLINC150.

    teach.py accuracy DATA [--draws N] [--tune] [--vectors FOLDER]
    teach.py promise DATA [--draws N] [--tune] [--vectors FOLDER]
    teach.py speed DATA [--all] [FLAGS OF LAYAC...]
    teach.py label DATA LARGE [--rows N] [FLAGS OF LAYAC...]

accuracy  Accuracy and calibration from 5, 10 and all examples a label, and what --max-error 0.05 answers.
promise   How often the test error stays within --max-error 0.05, over draws of 10 and of 20 examples a label.
speed     The command's time to teach 770 rows of Banking77, or all, against its time to label as many.
label     Rows a second with a taught head, against the checkpoint LARGE with all 77 options in one row.

DATA holds banking77/{train,test}.csv and clinc150/data_full.json, as their authors publish them. The first
two modes embed each text once, in int8, keep the vectors in FOLDER, and feed them to the library's own fit;
they need the built tests. --tune leaves the test splits alone: it scores on CLINC150's validation split, and
on a fifth of Banking77's training split.

Run the last two on an idle machine. LAYAC_BUILD names the build folder.
"""

import argparse
import csv
import json
import random
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

from harness import BUILD, children_seconds, read_banking77, run

Rows = list[tuple[str, str]]
MAX_ERROR = 0.05
BINS = 15
EMBEDDER = "ibm-granite/granite-embedding-small-english-r2"
REVISION = "2ab6fa8ea2d674564defd37171ae19079b864b33"


@dataclass(frozen=True)
class Dataset:
    name: str
    train: Rows
    test: Rows
    strangers: list[str]  # Texts that fit no label.
    texts: list[str]  # Of every split.


@dataclass(frozen=True)
class Outcome:
    accuracy: float
    ece: float
    answered: float
    error: float  # Among those answered.
    strangers_abstained: float
    seconds: float
    bytes: int


def read_banking(data: Path, tune: bool) -> Dataset:
    train, test = (read_banking77(data / f"banking77/{split}.csv") for split in ("train", "test"))
    texts = [text for text, _ in train + test]
    if tune:
        train, test = [row for i, row in enumerate(train) if i % 5], train[::5]
    return Dataset("Banking77", train, test, [], texts)


def read_clinc(data: Path, tune: bool) -> Dataset:
    splits = json.loads((data / "clinc150/data_full.json").read_text(encoding="utf-8"))
    strangers = splits["oos_val"] + splits["oos_train"] if tune else splits["oos_test"]
    texts = [text for rows in splits.values() for text, _ in rows]
    return Dataset(
        "CLINC150", splits["train"], splits["val" if tune else "test"], [text for text, _ in strangers], texts
    )


def draw(rows: Rows, each: int | None, seed: int) -> Rows:
    by_label = defaultdict(list)
    for row in rows:
        by_label[row[1]].append(row)
    generator = random.Random(seed)
    return (
        rows
        if each is None
        else [row for group in by_label.values() for row in generator.sample(group, each)]
    )


def score(dataset: Dataset, result: dict[str, Any]) -> Outcome:
    count = len(dataset.test)
    answers, strangers = result["answers"][:count], result["answers"][count:]
    right = [answer[0] == gold for answer, (_, gold) in zip(answers, dataset.test, strict=True)]
    gaps = [0.0] * BINS
    for (_, confidence, _), is_right in zip(answers, right, strict=True):
        gaps[min(BINS - 1, int(confidence * BINS))] += confidence - is_right
    kept = [is_right for answer, is_right in zip(answers, right, strict=True) if not answer[2]]
    return Outcome(
        accuracy=mean(right),
        ece=sum(map(abs, gaps)) / count,
        answered=len(kept) / count,
        error=1 - mean(kept) if kept else 0,
        strangers_abstained=mean(answer[2] for answer in strangers) if strangers else 0,
        seconds=result["seconds"],
        bytes=result["bytes"],
    )


def teach(dataset: Dataset, each: int | None, seeds: range, vectors: Path) -> list[Outcome]:
    from huggingface_hub import hf_hub_download

    files = [
        hf_hub_download(EMBEDDER, name, revision=REVISION)
        for name in ("config.json", "tokenizer.json", "model.safetensors")
    ]
    tests = [text for text, _ in dataset.test] + dataset.strangers
    vectors.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        texts, draws = Path(folder, "texts.json"), Path(folder, "draws.jsonl")
        texts.write_text(json.dumps(sorted(set(dataset.texts))))
        with draws.open("w") as file:
            for seed in seeds:
                examples = [
                    {"state": text, "expected": {"intent": gold}}
                    for text, gold in draw(dataset.train, each, seed)
                ]
                print(json.dumps({"examples": examples, "max_error": MAX_ERROR, "tests": tests}), file=file)
        done = run(
            BUILD / "tests/teach_draws", Path(files[0]).parent, texts, vectors / f"{dataset.name}.f32", draws
        )
    return [score(dataset, json.loads(line)) for line in done.stdout.splitlines()]


def measure_accuracy(dataset: Dataset, seeds: range, vectors: Path) -> None:
    for each in (5, 10, None):
        draws = seeds if each else range(1)  # All is the same in every draw.
        outcomes = teach(dataset, each, draws, vectors)
        average = {name: mean(vars(one)[name] for one in outcomes) for name in vars(outcomes[0])}
        strangers = (
            f", out of scope abstained {average['strangers_abstained']:.1%}" if dataset.strangers else ""
        )
        print(
            f"{dataset.name}, {each or 'all'} a label: accuracy {average['accuracy']:.4f}, "
            f"ECE {average['ece']:.3f}, answered {average['answered']:.1%} "
            f"with error {average['error']:.1%}{strangers}; "
            f"fit {average['seconds']:.1f} s on a core, file {average['bytes'] / 1e6:.2f} MB",
            flush=True,
        )


def measure_promise(dataset: Dataset, seeds: range, vectors: Path) -> None:
    for each in (10, 20):
        outcomes = teach(dataset, each, seeds, vectors)
        print(
            f"{dataset.name}, {each} a label: error within {MAX_ERROR:.0%} in "
            f"{sum(one.error <= MAX_ERROR for one in outcomes)} of {len(outcomes)} draws, at worst "
            f"{max(one.error for one in outcomes):.1%}; "
            f"answered {mean(one.answered for one in outcomes):.1%}; "
            f"no promise in {sum(one.answered == 0 for one in outcomes)}",
            flush=True,
        )


def save(path: Path, rows: Rows) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "intent"), *rows])
    return path


def timed(*arguments: object) -> tuple[float, float]:
    """Seconds on the clock, and of the processor."""
    before, started = children_seconds(), time.perf_counter()
    run(BUILD / "layac", *arguments)
    return time.perf_counter() - started, children_seconds() - before


def measure_speed(folder: Path, rows: Rows, flags: list[str]) -> None:
    table = [save(folder / "in.csv", rows), "--text", "text", *flags]
    teaching = ["--gold", "intent", "--method", "embedder", "-o", folder / "taught"]
    timed("teach", save(folder / "warm.csv", draw(rows, 2, 0)), *table[1:], *teaching)
    taught = timed("teach", *table, *teaching)
    read = timed("label", *table, "--taught", folder / "taught", "-o", folder / "out.csv")
    for name, ours, theirs in zip(("clock", "processor"), taught, read, strict=True):
        print(
            f"{len(rows)} rows, {name}: teach {ours:.1f} s, label {theirs:.1f} s: {ours / theirs:.2f} times"
        )


def measure_label(folder: Path, dataset: Dataset, large: str, rows: int, flags: list[str]) -> None:
    """Each side runs on one row and on more, and the difference counts, so opening the model does not."""
    taught = folder / "taught"
    examples = save(folder / "examples.csv", draw(dataset.train, 10, 0))
    timed(
        "teach", examples, "--text", "text", "--gold", "intent", "--method", "embedder", "-o", taught, *flags
    )
    (folder / "labels.txt").write_text("\n".join(sorted({gold for _, gold in dataset.train})))
    whole = ["--choice", "Which intent fits best?", f"@{folder / 'labels.txt'}"]
    whole += ["--many-options", "fit", "-m", large]
    tests = random.Random(0).sample(dataset.test, len(dataset.test))
    rates = []
    for how, count in ((["--taught", str(taught)], 100 * rows), (whole, rows)):
        rest = ["--text", "text", "-o", folder / "out.csv", *how, *flags]
        runs = [timed("label", save(folder / "in.csv", tests[:size]), *rest) for size in (1, 1, 1 + count)]
        rates.append([count / (more - one) for one, more in zip(runs[1], runs[2], strict=True)])
    for name, ours, theirs in zip(("clock", "processor"), *rates, strict=True):
        print(f"{name}: taught {ours:.1f} rows/s, 77 options {theirs:.2f} rows/s: {ours / theirs:.0f} times")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("mode", choices=["accuracy", "promise", "speed", "label"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--vectors", type=Path, default=BUILD / "teach-vectors")
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--rows", type=int, default=8)
    arguments, flags = parser.parse_known_args()
    banking = read_banking(arguments.data, arguments.tune)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.mode == "speed":
            measure_speed(Path(folder), draw(banking.train, None if arguments.all else 10, 0), flags)
        elif arguments.mode == "label":
            if not flags:
                parser.error("name the checkpoint LARGE")
            measure_label(Path(folder), banking, flags[0], arguments.rows, flags[1:])
        elif flags:
            parser.error(f"{arguments.mode} takes no {flags[0]}")
        else:
            measure, draws = (measure_accuracy, 3) if arguments.mode == "accuracy" else (measure_promise, 20)
            first = 1000 if arguments.tune else 0
            for dataset in (banking, read_clinc(arguments.data, arguments.tune)):
                measure(dataset, range(first, first + (arguments.draws or draws)), arguments.vectors)


if __name__ == "__main__":
    main()
