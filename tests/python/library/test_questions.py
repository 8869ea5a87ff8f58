"""Schemas, presets, mail cleaning, lint, and the gate."""

import json

import pytest
from hypothesis import given, settings, strategies as st

from conftest import DATA
from engine import as_lines, parse_lines, read_lines

SCHEMAS = read_lines(DATA / "schemas.jsonl")
TEXT = "I was billed twice. Please refund the duplicate."


@pytest.fixture(scope="module")
def inspect(driver):
    return lambda name, *values: parse_lines(
        driver("inspect")(name, stdin=as_lines(*map(json.dumps, values))).stdout
    )


@pytest.fixture(scope="module")
def run(layac, tiny):
    return lambda command, *flags, **options: layac(command, "-m", tiny, "--threads", 1, *flags, **options)


@pytest.fixture(scope="module")
def ask(run):
    return lambda *requests: parse_lines(run("predict", "--requests", "-", stdin=as_lines(*requests)).stdout)


def schema_of(property):
    loop = {"$ref": "#/$defs/Loop"}
    return {"properties": {"x": property}, "$defs": {"Loop": loop, "Small": {"enum": [1, 2, 3]}}}


# ---- Schemas ----


def test_a_schema_asks_upstreams_questions(inspect):
    ours = inspect("questions", *(case["request"] for case in SCHEMAS))
    assert json.dumps(ours) == json.dumps([case["upstream"]["questions"] for case in SCHEMAS])


@pytest.mark.slow
def test_a_schema_gives_upstreams_values_on_the_starter(layac, starter):
    requests = as_lines(*(case["request"] for case in SCHEMAS))
    done = layac("predict", "-m", starter, "--precision", "f32", "--requests", "-", stdin=requests)
    for case, response in zip(SCHEMAS, parse_lines(done.stdout), strict=True):
        assert json.dumps(response["values"]) == json.dumps(case["upstream"]["values"])
        confidences = {name: answer["answer_confidence"] for name, answer in response["answers"].items()}
        assert confidences == pytest.approx(case["upstream"]["answer_confidence"], abs=2e-4)


HONOURED = [
    ({"type": "integer", "minimum": 0, "maximum": 8, "multipleOf": 4}, [0, 4, 8]),
    ({"type": "integer", "minimum": -7, "maximum": 100, "multipleOf": 50}, [0, 50, 100]),
    ({"type": "integer", "exclusiveMinimum": 0, "exclusiveMaximum": 3}, [1, 2]),
    ({"type": "integer", "minimum": 0, "maximum": 2, "exclusiveMaximum": True}, [0, 1]),
    ({"type": "integer", "minimum": -1.5, "maximum": 0.5}, [-1, 0]),
    ({"type": "number", "minimum": 0, "maximum": 1, "multipleOf": 1}, [0, 1]),
    ({"type": "string", "enum": ["a", "éé", "ccc", 4, None], "minLength": 2, "maxLength": 2}, ["éé"]),
    ({"enum": [0.1, 0.25, 0.3], "multipleOf": 0.1}, [0.1, 0.3]),
    ({"$ref": "#/$defs/Small", "maximum": 2}, [1, 2]),
    ({"allOf": [{"$ref": "#/$defs/Small"}, {"enum": [2.0, 3, "1"]}]}, [2, 3]),
    ({"anyOf": [{"const": "a"}, {"$ref": "#/$defs/Small"}, {"type": "null"}]}, ["a", 1, 2, 3]),
    ({"anyOf": [{"type": "integer", "minimum": 0, "maximum": 5}, {"type": "null"}], "maximum": 1}, [0, 1]),
    ({"type": "boolean", "const": True, "x-order": 1}, [True]),
]


def test_a_keyword_is_honoured(inspect, ask):
    requests = [{"state": TEXT, "schema": schema_of(property)} for property, _ in HONOURED]
    for (property, values), questions, response in zip(
        HONOURED, inspect("questions", *requests), ask(*requests), strict=True
    ):
        assert list(questions["x"]["criteria"]) == [str(value) for value in values], property
        probabilities = list(response["answers"]["x"]["probabilities"].values())
        assert json.dumps(response["values"]["x"]) == json.dumps(
            values[probabilities.index(max(probabilities))]
        )


@pytest.mark.parametrize("nullable", [False, True])
def test_an_array_of_enums_is_a_noul_for_each_tag(ask, nullable):
    tags = ["late_fee", "card", 7, "loan", "pin", "app"]
    array = {"type": "array", "items": {"enum": tags}, "uniqueItems": True}
    array = {"anyOf": [array, {"type": "null"}]} if nullable else array
    schema = {"properties": {"a": array, "b": array, "late": {"type": "boolean"}}}
    plain, strict = ask(*({"state": TEXT, "schema": schema, "min_confidence": least} for least in (0, 1)))
    answers = plain["answers"]
    assert list(answers) == [f"{name}[{tag}]" for name in "ab" for tag in tags] + ["late"]
    said = [tag for tag in tags if answers[f"a[{tag}]"]["noul"] >= 0.5]
    assert plain["values"] == {"a": said, "b": said, "late": answers["late"]["noul"] >= 0.5}
    assert strict["values"] == dict.fromkeys(["a", "b", "late"])


REFUSED = [
    ({"type": "string"}, "writes no text"),
    ({}, "writes no text"),
    ({"type": ["integer", "boolean"], "minimum": 0, "maximum": 1}, "one of the types"),
    ({"type": "array"}, "not one answer"),
    ({"type": "array", "items": {}}, "writes no text"),
    ({"type": "array", "items": {"type": "array", "items": {"enum": ["a"]}}}, "a plain array"),
    ({"type": "array", "items": {"enum": ["a"]}, "minItems": 1}, '"minItems" cannot be honoured'),
    ({"enum": [[1]]}, "is a list"),
    ({"enum": ["a", "b"], "pattern": "a"}, '"pattern" cannot be honoured'),
    ({"enum": ["a", "b"], "not": {"const": "a"}}, '"not" cannot be honoured'),
    ({"type": "integer", "minimum": 0, "maximum": 3, "multipleof": 2}, 'did you mean "multipleOf"'),
    ({"type": "number", "minimum": 0, "maximum": 1}, "range's ends"),
    ({"type": "integer", "minimum": 0}, '"minimum" and "maximum"'),
    ({"type": "integer", "minimum": 0, "maximum": 10**400}, "must be a number"),
    ({"type": "integer", "minimum": True, "maximum": 3}, "must be a number"),
    ({"type": "integer", "minimum": 3, "maximum": 0}, "no value satisfies"),
    ({"type": "integer", "minimum": 0, "maximum": 10}, "more than 10 values"),
    ({"enum": []}, "not empty"),
    ({"type": "boolean", "description": ["a"]}, "must be a string"),
    ({"enum": "ab"}, "must be a list"),
    ({"enum": [1, "1"]}, 'read as "1"'),
    ({"anyOf": [{"type": "boolean"}, {"const": 1}]}, "a union may hold"),
    ({"$ref": "#/$defs/Loop"}, "recursive"),
    ({"$ref": "other.json#/x"}, "names nothing"),
    (True, "give a schema"),
]


def test_or_it_is_refused_by_name(inspect):
    errors = inspect("questions", *({"schema": schema_of(property)} for property, _ in REFUSED))
    for (property, words), error in zip(REFUSED, errors, strict=True):
        assert error.get("error") == "invalid_schema", property
        assert error["message"].startswith("schema.properties.x: ")
        assert words in error["message"]


def test_faults_of_the_whole_schema(inspect):
    good = schema_of({"type": "boolean"})
    requests = [
        {"schema": []},
        {"schema": {"properties": {}}},
        {"schema": {**good, "required": ["y"]}},
        {"schema": {**good, "dependentRequired": {}}},
        {"schema": good, "questions": {"x": {}}},
    ]
    words = [
        '"properties"',
        '"properties"',
        'requires "y"',
        "dependentRequired",
        "has a property of that name",
    ]
    for expected, error in zip(words, inspect("questions", *requests), strict=True):
        assert expected in error["message"]


def test_references_cannot_multiply_without_bound(inspect):
    definitions = {f"d{i}": {"anyOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 50} for i in range(7)}
    definitions["d7"] = {"const": "a", "type": "integer"}
    [error] = inspect(
        "questions", {"schema": {"properties": {"x": {"$ref": "#/$defs/d0"}}, "$defs": definitions}}
    )
    assert error["error"] == "too_many"


def test_the_longest_list_of_options_fits_the_bound(inspect):
    [questions] = inspect(
        "questions", {"schema": schema_of({"oneOf": [{"const": i, "title": "t"} for i in range(10_000)]})}
    )
    assert len(questions["x"]["criteria"]) == 10_000


def test_described_constants_describe_the_options(inspect):
    branches = [{"const": "a", "description": "first"}, {"const": "b", "title": "second"}, {"const": "c"}]
    [questions] = inspect("questions", {"schema": schema_of({"oneOf": branches, "description": "Which?"})})
    criteria = {"a": "first", "b": "second", "c": None}
    assert questions == {"x": {"type": "choice", "instructions": "Which?", "criteria": criteria}}


def test_a_large_enum_is_narrowed_and_keeps_its_types(ask):
    [response] = ask(
        {"state": TEXT, "schema": schema_of({"enum": list(range(77))}), "many_options": "tournament"}
    )
    assert response["tournament"]["x"]["n"] == 77
    assert response["values"] == {"x": int(response["answers"]["x"]["choice"])}


def test_the_command_shows_values_and_says_that_a_number_is_whole(run, tmp_path):
    path = tmp_path / "schema.json"
    path.write_text(json.dumps(schema_of({"type": "number", "minimum": 1, "maximum": 5})), encoding="utf-16")
    table = run("predict", TEXT, "--schema", path, "--noul", "Also?", "--min-confidence", 1).stdout
    assert 'Values: {"x": null}' in table
    assert "Score `x` from 1 to 5" in table and "Also?" in table
    assert "only whole numbers are offered" in table


# ---- Presets ----

PRESETS = {
    "triage": (
        "message",
        {
            "intent": "refund technical_help billing_question information cancellation other",
            "is_urgent": 0,
            "frustration": 4,
            "refund_requested": 0,
            "churn_risk": 0,
        },
    ),
    "email": (
        "body",
        {
            "category": "billing technical sales security hr other",
            "is_spam": 0,
            "is_phishing": 0,
            "urgency": 3,
            "needs_reply": 0,
        },
    ),
    "guard": (
        "prompt",
        {
            "jailbreak": 0,
            "prompt_injection": 0,
            "sensitive_data": 0,
            "harm_severity": 4,
            "topic": "product_support coding general_knowledge personal_advice security_testing other",
        },
    ),
    "moderation": ("post", {"toxic": 0, "harassment": 0, "threat": 0, "spam": 0, "severity": 4}),
    "router": (
        "request",
        {
            "difficulty": 4,
            "domain": "code math_or_logic writing factual_lookup data_analysis chitchat",
            "needs_tools": 0,
            "is_sensitive": 0,
        },
    ),
}


def test_presets_have_upstreams_ids_and_labels(inspect):
    def shape(question):
        return (
            " ".join(question["criteria"])
            if question["type"] == "choice"
            else len(question.get("criteria", []))
        )

    [presets] = inspect("presets", None)
    ours = {
        name: (each["state_key"], {key: shape(q) for key, q in each["questions"].items()})
        for name, each in presets.items()
    }
    assert json.dumps(ours) == json.dumps(PRESETS)


def test_a_preset_is_its_questions_under_its_key(inspect, ask):
    [presets] = inspect("presets", None)
    own = {
        "category": {"type": "choice", "instructions": "Who?", "criteria": ["us", "them"]},
        "more": {"type": "noul", "instructions": "More?"},
    }
    short, spelt_out = ask(
        {"state": TEXT, "preset": "email", "questions": own},
        {"state": {"body": TEXT}, "questions": presets["email"]["questions"] | own},
    )
    assert json.dumps(short) == json.dumps(spelt_out)


def test_an_unknown_preset_lists_the_known(run):
    assert "triage, email" in run("predict", TEXT, "--preset", "mail", status=4).stderr


# ---- Mail ----

LEGAL = (
    "This email is confidential and intended solely for the addressee. "
    "If you are not the\nintended recipient, notify the sender."
)
QUOTE = "On Mon, 3 Mar 2025, Bo <bo@example.com> wrote:\n> Your parcel was lost.\n> Sorry.\n"
MAILS = [
    (TEXT, TEXT, []),
    (f"{TEXT}\n\n{QUOTE}", TEXT, ["quoted"]),
    (f"{TEXT}\r\n\r\nOn Mon, 3 Mar 2025, Bo <\r\nbo@example.com> wrote:\r\n\r\n> Hi", TEXT, ["quoted"]),
    (f"{TEXT}\n-----Original Message-----\nFrom: Bo\nHello", TEXT, ["quoted"]),
    (
        f"{TEXT}\n\nBest regards,\nAna Müller\nHead of Sales\n+1 555 0100 | ana@example.com\n\n{LEGAL}",
        TEXT,
        ["signature", "disclaimer"],
    ),
    (f"{TEXT}\n\nSent from my iPhone", TEXT, ["signature"]),
    (
        f"Été: {TEXT}\n\n{LEGAL}\n\nAlso close the account.",
        f"Été: {TEXT}\n\nAlso close the account.",
        ["disclaimer"],
    ),
    (f"Close the account. {LEGAL} Today.", "Close the account. Today.", ["disclaimer"]),
    (f"{QUOTE}{TEXT}\n> More?\nYes.", f"{TEXT}\nYes.", ["quoted", "quoted"]),
    (f"{TEXT}\nThanks,\nAna\nPS Cancel My Plan", f"{TEXT}\nPS Cancel My Plan", ["signature"]),
    (f"{TEXT}\nThanks\ncancel the order too", f"{TEXT}\ncancel the order too", ["signature"]),
]
KEPT = [
    f"See below\n\n{QUOTE}",
    f"Could one of you please take care of the customer below for me?\n\n{QUOTE}",
    f"Yes please.\n{QUOTE}",
    f"{TEXT}\n---------- Forwarded message ---------\n{QUOTE}",
    f"{TEXT}\nOn 3 May your colleague wrote:\nwe will not refund it. That is wrong.",
    "I got this message in error and my data is confidential. What now?",
    LEGAL,
    "",
]
MAILS += [(mail, mail, []) for mail in KEPT]


def test_cleaning_removes_only_what_is_not_the_request(inspect):
    for (mail, text, kinds), cleaned in zip(
        MAILS, inspect("mail", *(mail for mail, _, _ in MAILS)), strict=True
    ):
        assert (cleaned["text"], [cut["kind"] for cut in cleaned["removed"]]) == (text, kinds), mail


@settings(max_examples=10)
@given(
    st.lists(
        st.lists(
            st.sampled_from([TEXT, LEGAL, QUOTE, "\n", "Thanks,\n", "Ana\n", "> ", "-- \n"])
            | st.text(max_size=3)
        ),
        min_size=30,
        max_size=30,
    )
)
def test_the_report_accounts_for_every_character(inspect, drafts):
    mails = ["".join(pieces) for pieces in drafts]
    for mail, cleaned in zip(mails, inspect("mail", *mails), strict=True):
        for cut in reversed(cleaned["removed"]):
            mail = mail[: cut["start"]] + mail[cut["end"] :]
        assert mail == cleaned["text"]


def test_cleaning_is_opt_in_and_reported(ask):
    questions = {"q": {"type": "noul", "instructions": "Refund?"}}
    mail = {"subject": "Hi", "body": f"{TEXT}\n\n{QUOTE}"}
    raw, cleaned, plain = ask(
        {"state": mail, "questions": questions},
        {"state": mail, "questions": questions, "clean_mail": True},
        {"state": {**mail, "body": TEXT}, "questions": questions},
    )
    assert cleaned.pop("cleaning") == {
        "removed": [{"kind": "quoted", "start": len(TEXT), "end": len(mail["body"])}]
    }
    assert cleaned == plain != raw


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_passage_points_into_the_mail_as_it_came(ask, wrapped):
    mail = QUOTE + " ".join(f"Sentence {i} é." for i in range(60))
    request = {
        "questions": {"q": {"type": "noul", "instructions": "Refund?"}},
        "clean_mail": True,
        "long_input": "scan",
    }
    [response] = ask({"state": {"body": mail} if wrapped else mail, **request})
    passage = response["answers"]["q"]["passage"]
    place = passage["parts"][0] if wrapped else passage
    assert place["start"] >= len(QUOTE) and place["end"] > place["start"]
    assert mail[place["start"] : place["end"]] in passage["text"]


# ---- Lint ----


@pytest.fixture
def lint(run, tmp_path):
    def call(questions, *flags):
        (tmp_path / "questions.json").write_text(json.dumps(questions))
        done = run("lint", tmp_path / "questions.json", "--json", *flags, status=None)
        findings = json.loads(done.stdout)["findings"]
        assert done.returncode == (1 if findings else 0)
        return {(finding["code"], finding["question"]): finding["message"] for finding in findings}

    return call


def test_lint_passes_sound_questions(lint, run):
    assert lint({"q": {"type": "choice", "instructions": "Who?", "criteria": ["us", "them"]}}) == {}
    assert run("lint", "--choice", "Who?", "a,b").stdout.startswith("0 findings in 1 question.")


def test_lint_finds_faults_of_the_definition(lint):
    start = "the same long start " * 12
    found = lint(
        {
            "typo": {"type": "noul", "instructions": "Yes?", "critera": {}},
            "twins": {"type": "choice", "instructions": "Who?", "criteria": [start + "a", start + "b"]},
            "wordy": {"type": "choice", "instructions": start * 9, "criteria": ["a", "b"]},
        }
    )
    assert {("definition", None), ("collapsed", "twins"), ("cut", "twins"), ("cut", "wordy")} <= set(found)
    assert 'did you mean "criteria"' in found["definition", None]
    assert ("no_room", "q") in lint(
        {"q": {"type": "choice", "instructions": "Who?", "criteria": ["a", "b"]}}, "--max-len", 40
    )


def test_lint_agrees_with_asking_in_both_orders(lint, ask, tmp_path):
    samples = [f"{word} {i} " * (i + 1) for i, word in enumerate(TEXT.split())]
    (tmp_path / "samples.txt").write_text("\n\n".join(samples))
    (tmp_path / "samples.log").write_bytes(as_lines(*({"state": sample} for sample in samples)))
    questions = {
        f"q{n}": {"type": "choice", "instructions": f"Which of {n}?", "criteria": list("abcdef"[:n])}
        for n in range(1, 7)
    }
    backward = {
        key: {**q, "option_order": list(range(len(q["criteria"])))[::-1]} for key, q in questions.items()
    }
    batches = ask({"states": samples, "questions": questions}, {"states": samples, "questions": backward})
    expected = set()
    for key in questions:
        first, second = (
            [result["answers"][key]["choice"] for result in batch["results"]] for batch in batches
        )
        if len(set(first)) == 1:
            expected.add(("never_moves", key))
        if 4 * sum(a != b for a, b in zip(first, second, strict=True)) >= len(samples):
            expected.add(("follows_order", key))
    questions = {"yes": {"type": "noul", "instructions": "Yes?"}, **questions}
    results = ask({"states": samples, "questions": questions})[0]["results"]
    if len({result["answers"]["yes"]["noul"] > 0.5 for result in results}) == 1:
        expected.add(("never_moves", "yes"))
    assert {code for code, _ in expected} == {"never_moves", "follows_order"}
    for name in ("samples.txt", "samples.log"):
        assert set(lint(questions, "--samples", tmp_path / name)) == expected


def test_lint_advises_stability_only_where_it_reorders(lint, tmp_path):
    (tmp_path / "samples.txt").write_text("\n".join(TEXT.split()))
    questions = {
        f"{kind}{n}": {"type": kind, "instructions": "Which?", "criteria": list("abcdef"[:n])}
        for kind in ("choice", "score")
        for n in range(2, 7)
    }
    found = lint(questions, "--samples", tmp_path / "samples.txt")
    advice = {
        (key[:-1], "stability" in text) for (code, key), text in found.items() if code == "follows_order"
    }
    assert advice == {("choice", True), ("score", False)}


def test_lint_refuses_what_predict_refuses(run):
    assert (
        "questions.q.type"
        in run("lint", "-", stdin='{"q": {"type": "bogus", "instructions": "?"}}', status=4).stderr
    )


# ---- The gate ----

ASKED = ["--choice", "Who?", "a,b,c", "--score", "How much?", "low,high", "--noul", "Yes?"]


def test_the_gate_tells_yes_no_and_abstained_apart(run):
    answers = json.loads(run("predict", TEXT, *ASKED, "--json").stdout)["answers"]
    choice = answers["choice"]["choice"]
    wrong = "a" if choice != "a" else "b"
    level = int(answers["score"]["score"] > 0.5)
    is_yes = answers["noul"]["noul"] >= 0.5

    def gate(*expectations, flags=()):
        done = run(
            "predict", TEXT, *ASKED, *flags, *(f"--expect={each}" for each in expectations), status=None
        )
        assert "Who?" in done.stdout
        return done.returncode

    assert gate(f"choice={choice}", f"score={level}", f"noul={is_yes}") == 0
    for nothing in ("", " \n"):  # As a broken pipe gives.
        assert "is empty" in run("predict", *ASKED, "--expect=noul=no", stdin=nothing, status=4).stderr
    assert gate(f"choice={wrong}", f"choice={choice}", f"score={['low', 'high'][level]}") == 0
    assert (
        gate(f"choice={wrong}")
        == gate(f"score={1 - level}")
        == gate(f"noul={'no' if is_yes else 'yes'}")
        == 1
    )
    assert gate(f"choice={choice}", flags=["--min-confidence", 1]) == 3
    assert gate(f"choice={wrong}", flags=["--min-confidence", 1]) == 3
    assert gate(f"noul={is_yes}", f"choice={wrong}", flags=["--min-confidence", '{"noul:2": 1}']) == 1
    assert gate(flags=["--min-confidence", 1]) == 0


@pytest.mark.parametrize(
    "flag",
    [
        "--expect=team=a",
        "--expect=choice=d",
        "--expect=noul=maybe",
        "--expect=score=2",
        "--expect=noul",
        "--min-confidence=80",
        "--long-input=scna",
        "--many-options=all",
    ],
)
def test_a_slip_in_a_flag_is_never_an_answer(run, flag):
    assert flag.split("=")[0] in run("predict", TEXT, *ASKED, flag, status=2).stderr


# ---- The table ----


def test_the_table_says_what_was_done_and_stays_short(run):
    labels = ",".join(f"l{i}" for i in range(77))
    text = " ".join(f"Sentence {i}." for i in range(80))
    table = run(
        "predict",
        text,
        "--choice",
        "Which?",
        labels,
        "--many-options",
        "tournament",
        "--stability",
        "--min-confidence",
        1,
    ).stdout
    for words in (
        "Narrowed: from 77 options to",
        "windows; characters",
        "Passage: ",
        "orders of the options",
        "Abstained: ",
    ):
        assert words in table
    assert table.count("\n") < 25


def test_people_and_programs_get_all_of_a_long_text_read(run, ask):
    text = "word " * 200
    usage = json.loads(run("predict", text, "--noul", "Yes?", "--json").stdout)["usage"]
    assert usage["windows"] > 1 and not usage["truncated"]
    assert (
        ask({"state": text, "questions": {"q": {"type": "noul", "instructions": "Yes?"}}})[0]["usage"]
        == usage
    )
    run("predict", text, "--noul", "Yes?", "--long-input", "refuse", status=4)
