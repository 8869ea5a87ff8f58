"""Generated cases for real-time loops: a planner describes each action, and says what is near.

Snake's words are among those used here.
"""

import re
from random import Random

from .tasks import Case, noul

ACTIONS = [
    ["up", "down", "left", "right"],
    ["north", "south", "east", "west"],
    ["forward", "back", "turn left", "turn right", "wait"],
    ["jump", "duck", "run", "stop"],
    ["lane 1", "lane 2", "lane 3"],
    ["A", "B", "C", "D", "E", "F"],
]
# From the worst outcome to the best.
OUTCOMES = [
    [
        "crash",
        "wall",
        "collision",
        "death",
        "blocked",
        "fatal",
        "hits a wall",
        "runs into its own body",
        "lava",
    ],
    ["trap", "dead end", "risky", "danger", "no way out", "enemy nearby", "unsafe", "not safe", "gets stuck"],
    ["clear", "safe", "open", "empty", "free", "nothing there", "no danger", "safe, but away from the goal"],
    ["food", "goal", "reward", "coin", "closer to the food", "safe and toward the goal", "treasure", "wins"],
]
BEST = ["Best move?", "Which way?", "Next move?", "Pick the best action.", "What should the player do?"]
WORST = ["Worst move?", "Which action is the most dangerous?", "Which move must be avoided?"]
THINGS = ["food", "a trap", "an enemy", "a wall", "a coin", "the goal", "water", "a door", "fuel", "a pit"]
PLACES = ["near", "near", "ahead", "in reach", "close"]


def bare(thing: str) -> str:
    return thing.split()[-1]


def report(r: Random, present: list[str], absent: list[str], place: str) -> str:
    """Says what is there, and denies some of what is not."""
    sentences = [f"{thing} is {place}." for thing in present]
    if len(present) > 1 and r.random() < 0.6:
        sentences = [f"{' and '.join(present)} are {place}."]
    for thing in absent:
        denials = [f"no {bare(thing)}.", f"{thing} is not {place}.", f"there is no {bare(thing)} {place}."]
        sentences += [r.choice(denials)] * (r.random() < 0.5)
    r.shuffle(sentences)
    if r.random() < 0.4:  # As in a telegram.
        terse = re.sub(r"\b(an?|the|there|is|are) |\.", "", ", ".join(sentences))
        return terse.capitalize() or "Nothing"
    return " ".join(map(str.capitalize, sentences)) or "Nothing to report."


def draw(r: Random) -> Case:
    things, place = r.sample(THINGS[: r.choice([3, len(THINGS)])], r.randint(1, 3)), r.choice(PLACES)
    present = things[: r.randint(0, len(things))]
    state = report(r, present, things[len(present) :], place)
    if r.random() < 0.35:
        thing = r.choice(things)
        ask = r.choice([f"{bare(thing).capitalize()} {place}?", f"Is {thing} {place}?"])
        return noul(r, state, ask, thing in present)
    actions = r.choice(ACTIONS)
    actions = actions if r.random() < 0.6 else r.sample(actions, r.randint(2, len(actions)))
    ranks = r.choices(range(len(OUTCOMES)), [3, 2, 3, 2], k=len(actions))
    wording = [r.choice(outcomes[: r.choice([2, len(outcomes)])]) for outcomes in OUTCOMES]
    ask, wanted = (r.choice(WORST), min(ranks)) if r.random() < 0.15 else (r.choice(BEST), max(ranks))
    options = {action: wording[rank] for action, rank in zip(actions, ranks, strict=True)}
    question = {"type": "choice", "instructions": ask, "criteria": options}
    return Case(state, question, [(rank == wanted) / ranks.count(wanted) for rank in ranks])
