"""What the recipe passes around: a task is a question with labelled texts, and a case is one request."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal

Json = dict[str, Any]
# A task's role: "train" changes weights, "calibrate" fits confidence, and "test" is only measured.
Role = Literal["train", "calibrate", "test"]
YES, NO = "y", "n"
ABOUT = ["Is this about %s?", "Is it about %s?", "The text concerns %s.", "Is the topic %s?", "%s?"]
ABOUT += ["Does this mention %s?", "Does it have to do with %s?", 'Does "%s" fit?', "Is this a case of %s?"]


@dataclass
class Task:
    name: str
    type: str
    # The texts of each answer: an option's label, YES or NO, or a level's index.
    texts: dict[str, list[str]]
    asks: list[str]
    # noul: the phrasings that flip the answer.
    opposites: list[str] = field(default_factory=list)
    # choice: ways to describe an option, other names for it, and the options that are most like it.
    descriptions: dict[str, list[str]] = field(default_factory=dict)
    names: dict[str, list[str]] = field(default_factory=dict)
    siblings: dict[str, list[str]] = field(default_factory=dict)
    # score: ways to name the levels, lowest first.
    scales: list[list[str]] = field(default_factory=list)


@dataclass
class Case:
    state: Any
    question: Json
    # The probability that each option should get.
    target: list[float]


Labelled = Iterable[tuple[str, str]]


def grouped(rows: Labelled) -> dict[str, list[str]]:
    texts = defaultdict(list)
    for text, label in dict.fromkeys(rows):
        if text.strip():
            texts[label].append(text.strip())
    return dict(sorted(texts.items()))


def one_of(count: int, index: int) -> list[float]:
    return [float(i == index) for i in range(count)]


def noul(r: Random, state: Any, ask: str, holds: bool) -> Case:
    """A yes-or-no question, which is now and then given labels or put as a choice."""
    question: Json = {"type": "noul", "instructions": ask}
    draw = r.random()
    if draw < 0.05:
        order = r.sample([False, True], 2)
        names = r.choice([("no", "yes"), ("false", "true"), ("No", "Yes")])
        question |= {"type": "choice", "criteria": [names[answer] for answer in order]}
        return Case(state, question, one_of(2, order.index(holds)))
    if draw < 0.13:
        no, yes = r.choice([("no", "yes"), ("no", "yes"), ("it is not so", "it is so")])
        question["criteria"] = {"false": no, "true": yes}
    elif draw < 0.16:
        question["labels"] = {"false": "no", "true": "yes"}
    return Case(state, question, one_of(2, holds))


def words(label: str) -> str:
    """`lost_card`, `LOST_CARD` and `LostCard` all give `lost card`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).replace("_", " ").lower().strip("? ")


FUNCTION_WORDS = frozenset(
    """a about am an and any are as at be been but by can could did do does for from get had has have he her
    his how i i'd i'm i've if in is it it's its just me my of on or our please she should so some that the
    their them there these they this to us was we were what what's when where which who why will with would
    you your
    """.split()  # noqa: SIM905
)


def tokens(text: str) -> list[str]:
    return re.findall(r"[a-z0-9']+", text.lower())


def content_words(text: str) -> list[str]:
    return [word for word in tokens(text) if word not in FUNCTION_WORDS]
