"""Drawing a case from a task, in any of the ways that people word a question."""

from random import Random
from typing import Any

from .states import aside, state_of
from .tasks import ABOUT, NO, YES, Case, Json, Task, content_words, noul, one_of, words

NOT_ABOUT = ["Is this unrelated to %s?", "This is not about %s.", "Is it about something other than %s?"]
CATCH_ALLS = ["other", "none", "something else", "none of these"]
CATCH_ALL_MEANINGS = ["anything else", "none of the above", "no other option fits"]


def spelled(label: str, style: int) -> str:
    plain = words(label)
    snake = plain.replace(" ", "_")
    return [label, label, plain, plain, snake, plain.capitalize(), snake.upper()][style]


def criteria(r: Random, task: Task, labels: list[str]) -> list[str] | Json:
    """Bare labels, or labels with descriptions, in one spelling."""
    style, renamed = r.randrange(7), r.random() < 0.4
    names = [spelled(r.choice(task.names[x]) if renamed and x in task.names else x, style) for x in labels]
    if len(set(names)) < len(names):
        names = labels
    if not task.descriptions or r.random() < 0.55:
        return names
    meanings: list[str | None] = [r.choice(task.descriptions.get(x, CATCH_ALL_MEANINGS)) for x in labels]
    draw = r.random()
    if draw < 0.12:  # Only the descriptions tell the options apart.
        first = r.choice("Aa")
        names = [chr(ord(first) + i) if len(names) <= 26 else str(i) for i in range(len(names))]
    elif draw < 0.25:
        meanings = [meaning if r.random() < 0.7 else None for meaning in meanings]
    return dict(zip(names, meanings, strict=True))


def wrong_labels(r: Random, task: Task, gold: str, count: int) -> list[str]:
    pool = task.siblings[gold] if gold in task.siblings and r.random() < 0.5 else []
    ranked = [*r.sample(pool, len(pool)), *r.sample(list(task.texts), min(count + 1, len(task.texts)))]
    return [label for label in dict.fromkeys(ranked) if label != gold][:count]


def choice(r: Random, task: Task, gold: str, state: Any) -> Case:
    whole = len(task.texts) <= 12 and r.random() < 0.5
    count = len(task.texts) if whole else r.randint(1, 9) if r.random() < 0.93 else r.randint(10, 30)
    labels = wrong_labels(r, task, gold, count)
    if not set(CATCH_ALLS) & set(task.texts) and r.random() < 0.1:
        catch_all = r.choice(CATCH_ALLS)
        gold, labels = (catch_all, labels) if r.random() < 0.3 else (gold, [*labels, catch_all])
    labels = r.sample([gold, *labels], len(labels) + 1)
    question = {"type": "choice", "instructions": r.choice(task.asks), "criteria": criteria(r, task, labels)}
    return Case(state, question, one_of(len(labels), labels.index(gold)))


def about(r: Random, task: Task, gold: str, state: Any) -> Case:
    """One option of a choice, as a yes-or-no question."""
    holds = r.random() < 0.45
    label = gold if holds else wrong_labels(r, task, gold, 1)[0]
    if label in CATCH_ALLS:
        return choice(r, task, gold, state)
    topic = r.choice([words(label)] * 3 + task.names.get(label, []) + task.descriptions.get(label, [])[:2])
    if not holds and r.random() < 0.08:
        state = aside(r)
    if r.random() < 0.06:
        return noul(r, state, r.choice(NOT_ABOUT) % topic, not holds)
    return noul(r, state, r.choice(ABOUT) % topic, holds)


def field_name(ask: str) -> str:
    """What a schema might call the property that a question asks for."""
    return "_".join(content_words(ask)[-3:]) or ask


def yes_or_no(r: Random, task: Task, gold: str, state: Any) -> Case:
    if task.opposites and r.random() < 0.2:
        return noul(r, state, r.choice(task.opposites), gold == NO)
    ask = r.choice(task.asks)
    ask = f"Is `{field_name(ask)}` true?" if r.random() < 0.05 else ask
    return noul(r, state, ask, gold == YES)


def score(r: Random, task: Task, gold: str, state: Any) -> Case:
    ask, levels, level = r.choice(task.asks), r.choice(task.scales), int(gold)
    order = list(range(len(levels)))
    draw = r.random()
    if draw < 0.1 and not levels[0][0].isdigit():
        r.shuffle(order)
    elif draw < 0.16:
        order.reverse()
    elif draw < 0.3 and len(order) > 3:
        order.remove(r.choice([i for i in order if i != level]))
    question = {"type": "score", "instructions": ask, "criteria": [levels[i] for i in order]}
    if draw < 0.1:
        question["type"] = "choice"
    # The line between two levels is a matter of taste, so the neighbours get a share.
    shares = [0.06 ** abs(i - level) for i in order]
    return Case(state, question, [share / sum(shares) for share in shares])


def draw(r: Random, task: Task) -> Case:
    """Each answer is equally likely, however many texts it has."""
    gold = r.choice(list(task.texts))
    state = state_of(r, r.choice(task.texts[gold]))
    if task.type == "choice":
        return (about if r.random() < 0.25 else choice)(r, task, gold, state)
    return (score if task.type == "score" else yes_or_no)(r, task, gold, state)


def draw_plain(r: Random, task: Task) -> Case:
    """For measuring: the bare text, the task's own wording, and for a choice 2 to 10 bare labels."""
    [gold] = r.choices(list(task.texts), [len(texts) for texts in task.texts.values()])
    question: Json = {"type": task.type, "instructions": r.choice(task.asks)}
    answers = [NO, YES]
    if task.type == "choice":
        others = [label for label in task.texts if label != gold]
        answers = [gold, *r.sample(others, min(len(others), r.randint(1, 9)))]
        r.shuffle(answers)
        question["criteria"] = [words(label) for label in answers]
    elif task.type == "score":
        question["criteria"] = r.choice(task.scales)
        answers = [str(level) for level in range(len(question["criteria"]))]
    return Case(r.choice(task.texts[gold]), question, one_of(len(answers), answers.index(gold)))
