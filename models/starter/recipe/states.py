"""How a text arrives: bare, in an object, in a conversation, or among words that do not matter."""

from random import Random
from typing import Any

from .records import random_fields

KEYS = ["message", "text", "body", "prompt", "post", "request", "content", "comment", "description", "input"]
OPENINGS = ["Hello,", "Hi there,", "Dear team,", "Good morning,", "Hi,", "To whom it may concern,"]
CLOSINGS = [
    "Regards,\nSam",
    "Best wishes,\nA. Jones",
    "Sent from my phone",
    "Sincerely,\nThe front office",
    "-- K",
]
PROMPTS = ["How can I help?", "Hello! What can I do for you today?", "Go on.", "Is there anything else?"]
# Each says nothing that a question could be about.
ASIDES = [
    "My reference is {n}.",
    "This is note number {n}.",
    "It is {day} here.",
    "I am writing this on {day}.",
    "I was in {city} last {day}.",
    "We moved to {city} a while ago.",
    "Here is some background first.",
    "I will try to keep this short.",
    "A colleague in {city} is copied on this.",
    "There are {n} of us at the {city} site.",
    "The details are as follows.",
    "That is about all there is to it.",
    "I mention it only for completeness.",
    "The file is kept under {n}.",
    "Our street is the one behind the old library.",
    "I grew up near {city}, by the way.",
    "The previous note was dated {day}.",
    "Some of this may be known to you already.",
    "My neighbour keeps bees.",
    "The room I am sitting in faces north.",
]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
CITIES = ["Leeds", "Austin", "Lyon", "Osaka", "Perth", "Toronto", "Nairobi", "Porto", "Denver", "Pune"]


def aside(r: Random) -> str:
    return r.choice(ASIDES).format(n=r.randrange(10, 99999), day=r.choice(DAYS), city=r.choice(CITIES))


def restyled(r: Random, text: str) -> str:
    """Keeps case and punctuation from giving away which data a text is from."""
    draw = r.random()
    if draw < 0.3:
        return text[:1].upper() + text[1:] + ("" if text[-1] in ".?!" else ".")
    return text.lower().rstrip(".") or text if draw < 0.38 else text


def buried(r: Random, text: str) -> str:
    sentences = [aside(r) for _ in range(r.choice([1, 1, 2, 3, 5, 10, 20, 35]))]
    sentences.insert(r.randint(0, len(sentences)), text)
    body = " ".join(sentences)
    return f"{r.choice(OPENINGS)}\n\n{body}\n\n{r.choice(CLOSINGS)}" if r.random() < 0.5 else body


def state_of(r: Random, text: str) -> Any:
    text = restyled(r, text)
    text = buried(r, text) if r.random() < 0.1 else text
    draw = r.random()
    if draw < 0.7:
        return text
    if draw < 0.86:
        return {r.choice(KEYS): text}
    if draw < 0.93:
        members = [*random_fields(r, r.randint(1, 6), neutral=True).items(), (r.choice(KEYS), text)]
        return dict(r.sample(members, len(members)))
    turns = [("user", r.choice(["Hi", "Hello", aside(r)])), ("assistant", r.choice(PROMPTS)), ("user", text)]
    return [{"role": role, "content": content} for role, content in turns[r.randrange(3) :]]
