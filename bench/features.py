#!/usr/bin/env python3
"""Time each feature through each interface that has it, as a ratio to the model's work. `make bench` runs it.

    features.py [--model MODEL] [--table CSV] [--rows N] [--turns N] [--features A,B] [--interfaces A,B]

The model's work is the time of the forward passes' own steps, when a C program that has loaded its models
hands the whole input over at once. Every other time is a whole call, as its user waits for it: the command's
includes starting the process, and the others' do not. All take turns, and their fastest runs count.

A small input is one text, or 40 examples. A large one is --rows texts; for `long` they are one state. The
table is a CSV with the columns text and category, such as Banking77's. Without one, the texts are pairs of
the example tickets. The fallback is a mock on the loopback that takes 10 ms, for the least sure tenth.

Run it on an idle Linux machine, after `make tests`. LAYAC_BUILD names the build folder.
"""

import argparse
import csv
import json
import logging
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from harness import BUILD, ROOT, Json, ask, read_banking77, run
from serve import serving

sys.path[:0] = [str(ROOT / "python"), str(ROOT / "tests/python")]

LAYAC = BUILD / "layac"
RATIO_MAX = 1.15
LABELS, OPTIONS, SMALL_EXAMPLES, REQUEST_STATES, CLIENTS = 5, 100, 40, 64, 4
FALLBACK_SECONDS = 0.01

Example = tuple[str, str]
Call = Callable[[list[Example]], Any]


@dataclass
class Feature:
    name: str
    members: Json  # Of its request, but for the states.
    models: list[str]
    embedder: str
    action: str = "ask"
    taught: str = ""
    fallback: str = ""
    folder: Path = field(default_factory=Path)

    def flags(self) -> list[str]:
        named = {"--embedder": self.embedder, "--taught": self.taught, "--fallback": self.fallback}
        pairs = [("--model", model) for model in self.models] + [pair for pair in named.items() if pair[1]]
        return ["--device", "cpu", *(word for pair in pairs for word in pair)]

    def cases(self, examples: list[Example]) -> list[Json]:
        questions = self.members["questions"]
        return [
            {"state": text, "questions": questions, "expected": {"topic": gold}} for text, gold in examples
        ]


def texts_of(examples: list[Example]) -> list[str]:
    return [text for text, _ in examples]


# ---- The interfaces. Each gives a call, or None if it lacks the feature. ----


@contextmanager
def talking(command: Sequence[object]) -> Iterator[Callable[[list[Json]], list[Any]]]:
    """Gives a function that sends a process some lines, and reads as many."""
    pipe = subprocess.PIPE
    with (
        subprocess.Popen([str(word) for word in command], stdin=pipe, stdout=pipe) as child,
        ThreadPoolExecutor(1) as writer,
    ):
        assert child.stdin and child.stdout
        source, sink = child.stdin, child.stdout

        def send(lines: list[Json]) -> None:
            source.write("".join(json.dumps(line) + "\n" for line in lines).encode())
            source.flush()

        def exchange(lines: list[Json]) -> list[Any]:
            writer.submit(send, lines)
            return [json.loads(sink.readline() or sys.exit(f"{command[0]} ended")) for _ in lines]

        yield exchange


def through_c(feature: Feature, stack: ExitStack) -> Call:
    """Its call returns the milliseconds of the model's work."""
    words = [feature.action, feature.embedder, feature.taught, feature.fallback, *feature.models]
    exchange = stack.enter_context(talking([BUILD / "tests/time_feature", *words]))

    def call(examples: list[Example]) -> object:
        line = feature.members | {"states": texts_of(examples)}
        if feature.action == "teach":
            line = feature.members | {
                "examples": [{"state": t, "expected": {"topic": g}} for t, g in examples]
            }
        elif feature.action == "evaluate":
            line["cases"] = feature.cases(examples)
        return exchange([line])[0]

    return call


def write_table(path: Path, examples: list[Example]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "gold"), *examples])
    return path


def through_command(feature: Feature, _: ExitStack) -> Call:
    table = feature.folder / "in.csv"
    if feature.action == "embed":
        embedding = ["--text", "text", "--model", feature.embedder, "--device", "cpu"]
        return lambda examples: run(LAYAC, "embed", write_table(table, examples), *embedding)
    flags = feature.flags()
    for name, value in feature.members.items():
        if isinstance(value, dict):
            (feature.folder / name).write_text(json.dumps(value))
        flags += [
            "--" + name.replace("_", "-"),
            str(feature.folder / name if isinstance(value, dict) else value),
        ]
    commands: dict[str, list[object]] = {
        "ask": ["label", "-o", feature.folder / "labelled.csv"],
        "teach": ["teach", "--gold", "gold", "-o", feature.folder / "new.layac"],
        "evaluate": ["eval", "--gold", "gold"],
    }
    words = commands[feature.action]

    def call(examples: list[Example]) -> object:
        if len(examples) == 1 and feature.action == "ask" and not feature.fallback:
            return run(LAYAC, "predict", examples[0][0], "--json", *flags)
        return run(LAYAC, *words, write_table(table, examples), "--text", "text", *flags)

    return call


def through_http(feature: Feature, stack: ExitStack) -> Call | None:
    if feature.action not in ("ask", "embed"):
        return None
    path, member = (
        ("/v1/systemone/batch", "states") if feature.action == "ask" else ("/v1/embeddings", "input")
    )
    port, _ = stack.enter_context(serving([LAYAC, "serve", "--log", "events", *feature.flags()]))
    clients = stack.enter_context(ThreadPoolExecutor(CLIENTS))

    def post(states: list[str]) -> None:
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("POST", path, json.dumps(feature.members | {member: states}))
        reply = connection.getresponse()
        body = reply.read()
        connection.close()
        if reply.status != 200:
            sys.exit(f"{feature.name}: the server said {reply.status}: {body!r}")

    def call(examples: list[Example]) -> object:
        texts = texts_of(examples)
        return list(
            clients.map(post, (texts[i : i + REQUEST_STATES] for i in range(0, len(texts), REQUEST_STATES)))
        )

    return call


def through_mcp(feature: Feature, stack: ExitStack) -> Call | None:
    if feature.action != "ask" or feature.fallback:
        return None
    exchange = stack.enter_context(talking([LAYAC, "mcp", *feature.flags()]))
    greeting = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "bench", "version": "1"},
    }
    exchange([{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": greeting}])
    tool = {"long": "laya_predict_long", "options": "laya_shortlist", "schema": "laya_decide"}.get(
        feature.name
    )
    members = {name: value for name, value in feature.members.items() if name in ("questions", "schema")}
    if feature.name == "options":
        members["k"] = 8  # As the library's shortlist. The tool's own default is longer.

    def call(examples: list[Example]) -> object:
        calls = [members | {"state": text} for text in texts_of(examples)]
        if not tool:
            calls = [{"requests": calls[i : i + 1024]} for i in range(0, len(calls), 1024)]
        lines = [
            {"jsonrpc": "2.0", "id": number, "method": "tools/call"}
            | {"params": {"name": tool or "laya_predict_batch", "arguments": arguments}}
            for number, arguments in enumerate(calls, 1)
        ]
        for reply in exchange(lines):
            if reply.get("error") or reply["result"].get("isError"):
                sys.exit(f"{feature.name}: MCP said {reply}")
        return None

    return call


def through_python(feature: Feature, stack: ExitStack) -> Call | None:
    import layac

    logging.getLogger("layac").setLevel(logging.ERROR)
    if feature.fallback:
        return None
    members = dict(feature.members)
    questions = members.pop("questions", None)
    if len(feature.models) > 1:
        router = layac.Router(dict(model.split("=", 1) for model in feature.models), device="cpu")
        return lambda examples: router.predict_batch(
            {"state": t, "questions": questions} for t, _ in examples
        )
    how: Json = {"model": feature.models[0], "embedder": feature.embedder, "device": "cpu"}
    if feature.action == "teach":
        return lambda examples: layac.teach(examples, questions, **how)
    agent = stack.enter_context(layac.load(how.pop("model"), taught=feature.taught or None, **how))
    if feature.action == "embed":
        return lambda examples: agent.embed(texts_of(examples))
    if feature.action == "evaluate":
        return lambda examples: layac.evaluate(agent, feature.cases(examples))
    return lambda examples: agent.predict_batch(texts_of(examples), questions, **members)


INTERFACES: dict[str, Callable[[Feature, ExitStack], Call | None]] = {
    "C": through_c,
    "command": through_command,
    "HTTP": through_http,
    "MCP": through_mcp,
    "Python": through_python,
}


# ---- The inputs and the features ----


def read_examples(table: Path | None, rows: int) -> list[Example]:
    """Distinct texts in a fixed random order, from as few labels as have enough of them."""
    if table:
        examples = sorted(dict(read_banking77(table)).items(), key=lambda example: example[1])
        labels = sorted({gold for _, gold in examples})[:LABELS]
        examples = examples[: max(rows, sum(gold in labels for _, gold in examples))]
    else:
        with (ROOT / "examples/tickets.csv").open(encoding="utf-8", newline="") as file:
            tickets = [(row["body"], row["team"]) for row in csv.DictReader(file)]
        examples = [
            (f"{a} {b}", team) for a, team in tickets for b, other in tickets if a < b and team == other
        ]
    if len(examples) < rows:
        sys.exit(f"there are only {len(examples)} texts")
    return random.Random(1).sample(examples, rows)


def start_fallback(stack: ExitStack, label: str) -> str:
    from mock_service import Service, jev_reply  # type: ignore[import-not-found]

    def answer(body: Json) -> object:
        time.sleep(FALLBACK_SECONDS)
        shares = {name: float(name == label) for name in body["questions"]["topic"]["criteria"]}
        return jev_reply(
            {"topic": {"type": "choice", "choice": label, "probabilities": shares, "confidence": 1.0}}
        )

    return str(stack.enter_context(Service(answer)).url)


def make_features(model: str, examples: list[Example], stack: ExitStack) -> dict[str, Feature]:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    model, embedder = (
        run(LAYAC, "pull", name, "--device", "cpu").stdout.strip() for name in (model, "granite-english")
    )
    labels = sorted({gold for _, gold in examples})
    topic = {"type": "choice", "instructions": "What is it about?", "criteria": labels}
    plain = {"questions": {"topic": topic}}
    words = sorted({word for text, _ in examples for word in re.findall(r"[a-z]{4,}", text)})
    many = sorted({" ".join(random.Random(seed).sample(words, 3)) for seed in range(OPTIONS)})
    schema = {"type": "object", "properties": {"topic": {"enum": labels}, "urgent": {"type": "boolean"}}}

    feature = partial(Feature, models=[model], embedder=embedder, folder=folder)
    taught = feature("taught", plain, taught=str(folder / "taught.layac"))
    (folder / "questions").write_text(json.dumps(plain["questions"]))
    teaching = [
        "--text",
        "text",
        "--gold",
        "gold",
        "--questions",
        folder / "questions",
        "--method",
        "embedder",
    ]
    run(
        LAYAC,
        "teach",
        write_table(folder / "in.csv", examples),
        *teaching,
        "--embedder",
        embedder,
        "-o",
        taught.taught,
    )
    responses, _ = ask([plain | {"state": text} for text, _ in examples[:100]], ["--model", model])
    confidences = sorted(each["answers"]["topic"]["answer_confidence"] for each in responses)
    unsure = plain | {"min_confidence": confidences[len(confidences) // 10]}
    features = [
        feature("plain", plain),
        feature("long", plain | {"long_input": "scan"}),
        feature("options", {"questions": {"topic": topic | {"criteria": many}}, "many_options": "shortlist"}),
        feature("schema", {"schema": schema}),
        feature("routing", plain, models=[f"english={model}", f"multilingual={model}"]),
        taught,
        feature("embedding", {}, action="embed"),
        feature("teaching", plain, action="teach"),
        feature("evaluating", plain, action="evaluate"),
        feature("fallback", unsure, fallback=start_fallback(stack, labels[0])),
    ]
    return {each.name: each for each in features}


def inputs_of(feature: Feature, examples: list[Example]) -> dict[str, list[Example]]:
    if feature.name == "long":
        sizes = {"small": SMALL_EXAMPLES, "large": len(examples)}
        return {size: [(" ".join(texts_of(examples[:count])), "")] for size, count in sizes.items()}
    return {
        "small": examples[: 1 if feature.action in ("ask", "embed") else SMALL_EXAMPLES],
        "large": examples,
    }


def measure(feature: Feature, examples: list[Example], names: list[str], turns: int) -> dict[str, Json]:
    """For each size, the least milliseconds of the model's work and of each interface."""
    inputs = inputs_of(feature, examples)
    least: dict[str, Json] = {size: {} for size in inputs}
    with ExitStack() as stack:
        calls = {
            name: call for name in dict.fromkeys(["C", *names]) if (call := INTERFACES[name](feature, stack))
        }
        for call in calls.values():
            call(inputs["small"])
        for size, name in ((size, name) for size in inputs for _ in range(turns) for name in calls):
            begun = time.perf_counter()
            returned = calls[name](inputs[size])
            times = {name: 1000 * (time.perf_counter() - begun)} | (
                {"model": returned} if name == "C" else {}
            )
            least[size] |= {key: min(ms, least[size].get(key, ms)) for key, ms in times.items()}
    return least


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--table", type=Path)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--features", type=lambda text: text.split(","))
    parser.add_argument("--interfaces", type=lambda text: text.split(","), default=list(INTERFACES))
    options = parser.parse_args()
    examples = read_examples(options.table, options.rows)
    slow = []
    with ExitStack() as stack:
        features = make_features(options.model, examples, stack)
        if unknown := {*(options.features or []), *options.interfaces} - {*features, *INTERFACES}:
            parser.error(f"{unknown.pop()} is none of {', '.join([*features, *INTERFACES])}")
        print(f"{'':18}{'model ms':>9}", *(f"{name:>8}" for name in options.interfaces))
        for name in options.features or features:
            for size, times in measure(features[name], examples, options.interfaces, options.turns).items():
                ratios = {each: times[each] / times["model"] for each in options.interfaces if each in times}
                cells = (
                    f"{ratios[each]:8.2f}" if each in ratios else f"{'':8}" for each in options.interfaces
                )
                print(f"{name:12}{size:6}{times['model']:9.1f}", *cells, flush=True)
                slow += [
                    f"{name} through {each}"
                    for each in ratios
                    if size == "large" and ratios[each] > RATIO_MAX
                ]
    print(f"Over {RATIO_MAX} on a large input: {', '.join(slow) or 'none'}.")


if __name__ == "__main__":
    main()
