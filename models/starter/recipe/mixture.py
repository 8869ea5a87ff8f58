"""Which tasks train, and how often each kind of case is drawn."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import harmonic_mean

from . import planner, public, questions, records, written
from .tasks import Case, Task, tokens

EXAMPLES = Path(__file__).resolve().parents[3] / "tests/data/starter/examples.jsonl"
SHARES = {
    "written": 45,
    "phrases": 12,
    "clinc150": 10,
    "hwu64": 3,
    "bitext": 2,
    "nlupp": 3,
    "goemotions": 4,
    "toxicity": 0.5,
    "records": 4.5,
    "planner": 3,
}
# The written texts are few enough to be learned by heart, which makes the model too sure of new tasks. So
# this share of their targets is spread evenly.
SMOOTHING = 0.08
Maker = Callable[[Random], Case]


def example_texts() -> list[str]:
    """The states of the manual's examples."""
    states = [json.loads(line)["request"]["state"] for line in EXAMPLES.read_text().splitlines()]
    return sorted({state if isinstance(state, str) else json.dumps(state) for state in states})


def unseen(held_out: list[Task]) -> Callable[[str], bool]:
    """Tells whether a text is no held-out text, and shares under half its words with each example."""
    banned = {tuple(tokens(text)) for task in held_out for texts in task.texts.values() for text in texts}
    examples = [set(tokens(text)) for text in example_texts()]

    def allows(text: str) -> bool:
        found = tokens(text)
        own = set(found)
        return tuple(found) not in banned and all(3 * len(own & x) < len(own) + len(x) for x in examples)

    return allows


def without(task: Task, banned: set[str]) -> Task:
    kept = {answer: [text for text in texts if text not in banned] for answer, texts in task.texts.items()}
    return replace(task, texts={answer: texts for answer, texts in kept.items() if texts})


def all_texts(sources: dict[str, list[Task]]) -> list[str]:
    return sorted(
        {x for tasks in sources.values() for task in tasks for own in task.texts.values() for x in own}
    )


def training_tasks(data: Path) -> dict[str, list[Task]]:
    sources = public.read(data, "train") | {"written": written.read("train")}
    held_out = [*public.read(data, "calibrate").values(), *public.read(data, "test").values()]
    allows = unseen(
        [*written.read("calibrate"), *written.read("test"), *(x for each in held_out for x in each)]
    )
    banned = {text for text in all_texts(sources) if not allows(text)}
    cleaned = {name: [without(task, banned) for task in tasks] for name, tasks in sources.items()}
    return {name: [task for task in tasks if len(task.texts) > 1] for name, tasks in cleaned.items()}


def from_tasks(tasks: list[Task], draw: Callable[[Random, Task], Case] = questions.draw) -> Maker:
    """A task with more answers, or more texts for each, is drawn more often, but less than in proportion."""
    total, bounds = 0.0, []
    for task in tasks:
        total += (len(task.texts) ** 1.5 * harmonic_mean(map(len, task.texts.values()))) ** 0.7
        bounds.append(total)
    return lambda r: draw(r, r.choices(tasks, cum_weights=bounds)[0])


def smoothed(maker: Maker) -> Maker:
    def draw(r: Random) -> Case:
        case = maker(r)
        return replace(case, target=[x + SMOOTHING * (1 / len(case.target) - x) for x in case.target])

    return draw


def mixture(sources: dict[str, list[Task]], phrases: Maker) -> Maker:
    makers = {name: from_tasks(tasks) for name, tasks in sources.items()}
    makers["written"] = smoothed(makers["written"])
    makers |= {"phrases": phrases, "records": records.draw, "planner": planner.draw}
    return lambda r: makers[r.choices(list(SHARES), list(SHARES.values()))[0]](r)
