"""The parts of the starter's recipe that need neither PyTorch nor the public data."""

import json
from random import Random

import pytest

from conftest import STARTER_ENCODER, STARTER_REVISION
from engine import send
from recipe import evaluate, mixture, planner, questions, records, written
from recipe.rows import RowMaker
from recipe.tasks import NO, YES, Case, Task

ROLES = ("train", "calibrate", "test")


@pytest.fixture(scope="module")
def tasks():
    return {role: written.read(role) for role in ROLES}


def test_the_written_labels_are_answers_to_their_questions(tasks):
    for task in (task for role in ROLES for task in tasks[role]):
        levels = {str(i) for scale in task.scales for i in range(len(scale))}
        answers = {"choice": set(task.descriptions), "noul": {YES, NO}, "score": levels}[task.type]
        assert set(task.texts) <= answers, task.name
        assert len({len(scale) for scale in task.scales}) <= 1, task.name


def test_a_written_set_is_held_out_whole(tasks):
    names = [task.name for role in ROLES for task in tasks[role]]
    assert len(set(names)) == len(names)
    sets = [{task.name.split()[0] for task in tasks[role]} for role in ROLES]
    assert all(sets)
    assert len(set.union(*sets)) == sum(map(len, sets))


def test_held_out_texts_and_what_resembles_an_example_do_not_train():
    allows = mixture.unseen([Task("held out", "noul", {YES: ["Where is my new card?"]}, ["A card?"])])
    assert not any(map(allows, mixture.example_texts()))
    assert not allows("where is my NEW card")
    assert not allows("I was charged twice, please refund the duplicate")
    assert allows("Where is my old card?")


def test_training_builds_the_rows_that_layac_builds(layac, tasks, starter, hub_file):
    maker, r = RowMaker(hub_file(STARTER_ENCODER, STARTER_REVISION, "tokenizer.json")), Random(0)
    crowded = Task("crowded", "choice", {f"label_{i}": ["A text."] for i in range(40)}, ["Which of them?"])
    crowded.descriptions = {label: ["a description of a good many words, " * 3] for label in crowded.texts}
    makers = [mixture.from_tasks(tasks["train"])] * 30 + [records.draw, planner.draw] * 3
    cases = [*(draw(r) for draw in makers), *(questions.choice(r, crowded, "label_0", "A") for _ in range(8))]
    requests = [{"state": case.state, "questions": {"q": case.question}} for case in cases]
    responses = send(layac, starter, *requests, flags=("--precision", "int8", "--threads", 1)).responses
    for case, response in zip(cases, responses, strict=True):
        row, [expected] = maker.row(case), response["rows"]
        assert (row.ids, row.markers) == (expected["ids"], expected["markers"]), json.dumps(case.question)
        assert len(case.target) == len(row.markers)
        assert sum(case.target) == pytest.approx(1)


def test_figures():
    cases = [Case("", {}, target) for target in ([1, 0], [1, 0], [0.5, 0.5], [0, 1])]
    answers = [[0.9, 0.1], [0.1, 0.9], [0.3, 0.7], [0.3, 0.7]]
    assert evaluate.figures(cases, answers) == pytest.approx((0.75, (0.8 + 0.6) / 4))
