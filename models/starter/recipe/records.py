"""Generated cases that ask what a record holds. The record is JSON or prose, and either side may negate."""

from random import Random
from typing import Any

from .tasks import Case, Json, noul, one_of


def _table(text: str) -> dict[str, list[str]]:
    return {name: values for name, *values in map(str.split, text.strip().splitlines())}


# No other kind of case asks about these, so they can stand beside any text.
NEUTRAL = _table("""
    channel web email phone chat app kiosk
    region north south east west central
    country France Brazil Japan Kenya Canada India Spain
    browser Firefox Chrome Safari Edge
    weekday Monday Tuesday Wednesday Thursday Friday
    platform Android iOS Windows Linux macOS
    colour red green blue black white yellow
    shift morning afternoon night
""")
CATEGORIES = NEUTRAL | _table("""
    status open closed pending failed shipped cancelled approved rejected
    plan free basic pro enterprise trial
    priority low medium high critical
    role admin editor viewer owner guest
    environment production staging development test
    size small medium large huge
    weather sunny rainy cloudy snowy windy
    currency USD EUR GBP JPY
    method GET POST PUT DELETE
    vehicle car truck bicycle bus van
    material wood steel glass plastic cotton
    department finance legal marketing engineering operations
    condition new used damaged refurbished
    result passed failed skipped
    animal dog cat horse rabbit parrot
    language English German Spanish Korean Arabic
    carrier post courier freight pickup
    level debug info warning error fatal
""")
FLAGS = """verified paid active locked delivered signed encrypted archived online insured overdue approved
    public empty available expired enabled finished valid blocked""".split()  # noqa: SIM905
NUMBERS = [
    "amount",
    "age",
    "count",
    "total",
    "retries",
    "temperature",
    "quantity",
    "balance",
    "speed",
    "days",
]
SUBJECTS = ["order", "account", "ticket", "item", "job", "device", "record", "shipment", "request", "file"]


def random_fields(r: Random, count: int, neutral: bool = False) -> Json:
    fields: Json = {"id": r.randrange(100000)} if r.random() < 0.5 else {}
    for _ in range(count):
        kind = 0.0 if neutral else r.random()
        if kind < 0.55:
            name = r.choice(list(NEUTRAL if neutral else CATEGORIES))
            fields[name] = r.choice(CATEGORIES[name])
        elif kind < 0.85:
            fields[r.choice(FLAGS)] = r.random() < 0.5
        else:
            fields[r.choice(NUMBERS)] = int(10 ** r.uniform(0, 4)) - 1
    return fields


def sentence(r: Random, subject: str, name: str, value: Any) -> str:
    if isinstance(value, bool):
        verbs = ["is", "was", "is now"] if value else ["is not", "isn't", "was never", "is no longer"]
        return f"{r.choice(['It', f'The {subject}'])} {r.choice(verbs)} {name}."
    if name in CATEGORIES and r.random() < 0.25:
        wrong = r.choice([other for other in CATEGORIES[name] if other != value])
        return r.choice([f"The {name} is {value}, not {wrong}.", f"The {name} is not {wrong} but {value}."])
    return r.choice([f"The {name} is {value}.", f"Its {name} is {value}.", f"{name.capitalize()}: {value}."])


def written_out(r: Random, subject: str, fields: Json) -> Any:
    draw = r.random()
    if draw < 0.35:
        return " ".join(sentence(r, subject, name, value) for name, value in fields.items())
    prefix = r.choice(["", "", "is_"])
    members = {prefix * isinstance(value, bool) + name: value for name, value in fields.items()}
    return members if draw < 0.8 else {subject: members}


def draw(r: Random) -> Case:
    subject, fields = r.choice(SUBJECTS), random_fields(r, r.choice([1, 2, 3, 4, 6, 10, 20]))
    state = written_out(r, subject, fields)
    name = r.choice([name for name in fields if name != "id"])
    value, negated = fields[name], r.random() < 0.25
    maybe_not = "not " * negated
    if isinstance(value, bool):
        asks = [f"Is the {subject} {maybe_not}{name}?", f"It is {maybe_not}{name}."]
        return noul(r, state, r.choice(asks), value != negated)
    if isinstance(value, int):
        limit = r.choice([x for x in (1, 5, 10, 50, 100, 500, 1000, 5000) if x != value])
        word = r.choice(["under", "below", "less than"] if negated else ["over", "above", "more than"])
        return noul(r, state, f"Is the {name} {word} {limit}?", (value > limit) != negated)
    others = [other for other in CATEGORIES[name] if other != value]
    if r.random() < 0.5:
        guess = r.choice([value, r.choice(others)])
        asks = [f"Is the {name} {maybe_not}{guess}?", f"The {name} is {maybe_not}{guess}."]
        return noul(r, state, r.choice(asks), (guess == value) != negated)
    options = [value, *r.sample(others, r.randint(1, len(others)))]
    r.shuffle(options)
    ask = r.choice([f"What is the {name}?", f"Which {name}?", f"What is `{name}`?"])
    question = {"type": "choice", "instructions": ask, "criteria": options}
    return Case(state, question, one_of(len(options), options.index(value)))
