"""tests/data/starter/examples.jsonl lists every example in which a model reads a text.

`where` is a file, or `--help`. `expect` has what a reader would answer, and leaves out a question with no
evident answer. `quote` is the part of a long state that the page shows.
"""

import json
import re

import pytest

from conftest import DATA, ROOT
from engine import ON_CPU, send
from manual import PAGES, help_texts

EXAMPLES = [json.loads(line) for line in (DATA / "starter/examples.jsonl").read_text().splitlines()]
PATTERNS = ("Makefile", "examples/**/*.*", "python/layac/*.py", "apps/server/files/*")
# Where the questions are not beside the text.
QUESTIONS_OF = {
    "apps/server/files/playground.html": ["apps/server/files/playground.js"],
    "docs/python.md": ["docs/eval.md", "examples/tickets.csv"],
    "docs/tutorial.md": ["docs/eval.md", "examples/tickets.csv"],
    "examples/mail.txt": ["docs/questions.md", "examples/questions.json"],
}
# The ways in which an example gives its text.
BEFORE_TEXT = (
    r"""layac predict |\.(?:a?predict|ask|decide)\(|"(?:state|input)": |"states": \[|'{"text": |\ntext = """
)
TEXT = re.compile(rf'(?:{BEFORE_TEXT})"([^"$\n]+)"|<textarea[^>]*>([^<]+)')


@pytest.fixture(scope="module")
def sources(layac):
    files = [*PAGES, *(path for pattern in PATTERNS for path in ROOT.glob(pattern) if path.suffix != ".pyc")]
    texts = {str(path.relative_to(ROOT)): path.read_text().replace('\\"', '"') for path in files}
    return texts | {"--help": layac("--help").stdout + "".join(help_texts().values())}


def shown_text(example):
    return example.get("quote", example["request"]["state"])


def test_each_listed_example_is_where_it_says(sources):
    for example in EXAMPLES:
        where, request = example["where"], example["request"]
        assert shown_text(example) in request["state"]
        assert shown_text(example) in sources[where], where
        nearby = "".join(sources[name] for name in (where, *QUESTIONS_OF.get(where, ())))
        for question in request.get("questions", {}).values():
            for words in (question["instructions"], *question.get("criteria", ())):
                assert words in nearby, where


def test_each_example_is_listed(sources):
    found = {(where, "".join(text)) for where, source in sources.items() for text in TEXT.findall(source)}
    assert len(found) > len(EXAMPLES) / 2
    assert found - {(example["where"], shown_text(example)) for example in EXAMPLES} == set()


def given(answer):
    if answer["type"] == "noul":
        return answer["noul"] >= 0.5
    top = max(answer["probabilities"], key=answer["probabilities"].get)
    return int(top) if answer["type"] == "score" else top


@pytest.mark.slow
def test_the_starter_gets_each_example_right(layac, starter, precision="f32"):
    judged = [example for example in EXAMPLES if example["expect"]]
    run = send(
        layac, starter, *(each["request"] for each in judged), flags=(*ON_CPU, "--precision", precision)
    )
    wrong = []
    for example, response in zip(judged, run.responses, strict=True):
        for name, right in example["expect"].items():
            answer = response["answers"][name]
            accepted = right if isinstance(right, list) else [right]
            if given(answer) not in accepted or answer.get("abstention") == "abstained":
                wrong.append(f"{example['where']}: {shown_text(example)!r}: {name} is {given(answer)}")
    assert wrong == []


@pytest.mark.slow
@pytest.mark.each_isa
def test_each_instruction_set_gets_them_right(layac, starter):
    test_the_starter_gets_each_example_right(layac, starter, "int8")
