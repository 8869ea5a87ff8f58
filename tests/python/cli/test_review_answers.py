"""A person who copies model_answer into correct_answer must confirm the answer that the model gave."""

import json

import pytest

from tables import read_csv, save_csv

TEXTS = ["I was billed twice.", "The app will not start!", "A quote for 50 seats"]


def scores(**levels):
    return {name: {"type": "score", "instructions": "How?", "criteria": it} for name, it in levels.items()}


ASKED = {
    "questions": {
        **scores(
            words=["low", "high"], stars=[1, 2, 3], signed=["-2", "-1", "0"], mixed=["few", " 0", "5.5"]
        ),
        "size": {"type": "choice", "instructions": "Which?", "criteria": ["1", "0", "=x"]},
        "late": {"type": "noul", "instructions": "Late?"},
    },
    "schema": {
        "properties": {
            "stars": {"type": "integer", "minimum": 1, "maximum": 5},
            "tens": {"type": "integer", "minimum": 10, "maximum": 30, "multipleOf": 10},
            "size": {"enum": ["none", 20, 0]},
            "late": {"type": "boolean"},
        }
    },
}


@pytest.mark.parametrize("kind", ASKED)
@pytest.mark.parametrize("writer", ["label", "serve"])
def test_a_confirmed_answer_is_read_as_that_answer(layac, serve, speck, tmp_path, writer, kind):
    review, asked = tmp_path / "review.csv", tmp_path / "asked.json"
    asked.write_text(json.dumps(ASKED[kind]))
    flags = ("--text", "text", f"--{kind}", asked, "--model", speck, "--precision", "f32")
    if writer == "label":
        texts = save_csv(tmp_path / "texts.csv", [{"text": text} for text in TEXTS])
        layac("label", texts, *flags, "--min-confidence", 1, "--review", review)
    else:
        with serve("--review", review, "--precision", "f32") as server:
            for text in TEXTS:
                server.ask({"state": text, kind: ASKED[kind], "min_confidence": 1})
    confirmed = {text: {"text": text} for text in TEXTS}
    for row in read_csv(review):
        confirmed[row["text"]][row["question_id"]] = row["model_answer"]
    names = ASKED[kind].get("properties", ASKED[kind])
    golds = [word for name in names for word in ("--gold", f"{name}={name}")]
    gold_file = save_csv(tmp_path / "gold.csv", list(confirmed.values()))
    report = json.loads(layac("eval", gold_file, *flags, *golds, "--json").stdout)
    assert (report["answers"], report["accuracy"]) == (len(TEXTS) * len(names), 1)


@pytest.mark.parametrize(
    ("levels", "ending"), [("low,high", "which are numbered from 0"), ("1,2", '"1", "2"')]
)
def test_a_refusal_offers_an_index_only_where_one_is_read(layac, speck, tmp_path, levels, ending):
    gold_file = save_csv(tmp_path / "gold.csv", [{"text": TEXTS[0], "gold": "7"}])
    flags = ("--text", "text", "--gold", "gold", "--score", "How?", levels, "--model", speck)
    assert layac("eval", gold_file, *flags, status=4).stderr.rstrip().endswith(ending)


def test_serve_and_label_list_the_same_doubts(layac, serve, speck, tmp_path):
    texts = [f"ticket {i} about {'money ' * (i % 5)}".strip() for i in range(30)]
    questions = {"team": {"type": "choice", "instructions": "Which?", "criteria": ["a", "bb", "ccc"]}}
    (tmp_path / "asked.json").write_text(json.dumps(questions))
    table = save_csv(tmp_path / "texts.csv", [{"text": text} for text in texts])
    flags = ("--stability", "--min-confidence", 0.34, "--precision", "f32", "--review")
    asked = ("--text", "text", "--questions", tmp_path / "asked.json", "--model", speck)
    layac("label", table, *asked, *flags, tmp_path / "label.csv")
    with serve(*flags, tmp_path / "serve.csv") as server:
        for text in texts:
            server.ask({"state": text, "questions": questions})
    files = [read_csv(tmp_path / f"{name}.csv") for name in ("label", "serve")]
    audited = {row["text"] for rows in files for row in rows if row["reason"] == "audit"}
    labelled, served = (
        {(row["text"], row["model_answer"], row["reason"]) for row in rows if row["text"] not in audited}
        for rows in files
    )
    assert labelled == served and "unstable" in {reason for *_, reason in served}
