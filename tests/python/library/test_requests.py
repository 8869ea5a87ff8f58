"""No input is lost without a word, and bad requests are refused by cause. Conformance covers the rest."""

import json

import pytest

from engine import CHOICE, EXACT, NOUL, REFUSED, REQUEST, send


def ask(question, state="text", **settings):
    return {"state": state, "questions": {"q": question}, **settings}


def test_a_cut_state_is_reported_in_every_format(layac, tiny):
    text = "filler " * 600 + "please refund me"
    stream = send(layac, tiny, REQUEST, ask(NOUL, text, max_len=80, long_input="truncate"))
    usage = stream.responses[1]["usage"]
    assert usage["truncated"]
    assert usage["truncated_questions"] == ["q"]
    sentence = (
        f"{usage['state_tokens_dropped']} of its {usage['state_tokens']} tokens, at the end, went unread"
    )
    assert f"warning: line 2: the state was cut: {sentence}" in stream.stderr
    assert "line 1" not in stream.stderr

    command = ("predict", text, "-m", tiny, *EXACT, "--noul", NOUL["instructions"], "--max-len", 80)
    command += ("--long-input", "truncate")
    assert sentence in layac(*command).stdout
    assert sentence in layac(*command, "--json").stderr


def test_a_conversation_keeps_its_newest_turns(layac, tiny):
    def chat(first, last):
        return ask(NOUL, [first, *["and so on"] * 198, last], max_len=80, long_input="truncate")

    run = send(
        layac, tiny, chat("hello", "cancel my plan"), chat("hi", "cancel my plan"), chat("hello", "keep it")
    )
    usual, other_start, other_end = (response["rows"] for response in run.responses)
    assert usual == other_start != other_end
    assert "at the start, went unread" in run.stderr


WARNINGS = [
    (
        ask(NOUL | {"critera": {"true": "x"}}),
        '"critera" is unknown and was ignored; did you mean "criteria"?',
    ),
    (ask(NOUL, max_length=64), '"max_length" is unknown and was ignored; did you mean "max_len"?'),
    (ask(NOUL | {"instructions": "~" * 60}, head_max_len=64), "the instructions were cut"),
    (ask(CHOICE | {"criteria": ["a", "~" * 60]}), "1 of the 2 options were cut short"),
    (ask(CHOICE | {"criteria": ["~" * 60 + end for end in "ab"]}), "only 1 of the 2 options apart"),
    (
        {"states": ["a", "~" * 40], "questions": {"q": CHOICE}, "max_len": 40, "long_input": "truncate"},
        "starting with states[1]",
    ),
]


def test_whatever_is_ignored_or_cut_gives_a_warning(layac, tiny):
    said = send(layac, tiny, *(request for request, _ in WARNINGS)).stderr.splitlines()
    for number, (_, words) in enumerate(WARNINGS, 1):
        assert any(f"line {number}: " in line and words in line for line in said), (words, said)


def test_one_option_is_certain(layac, tiny):
    (response,) = send(layac, tiny, ask(CHOICE | {"criteria": {"seen": "read"}})).responses
    assert response["answers"]["q"]["probabilities"] == {"seen": 1}


REFUSALS = [
    (b'{"state": "a", "questions": {', "invalid_json", "column"),
    (b'{"state": "caf\xe9", "questions": {}}', "invalid_json", "UTF-8"),
    (b'{"state": "hi \\ud83d", "questions": {}}', "invalid_json", "surrogate"),
    (b'{"state": "a", "questions": {}} {}', "invalid_json", "column"),
    (b'{"questions": {}, "state": ' + b"[" * 100_000, "invalid_json", "512"),
    (b"[]", "invalid_request", "object"),
    ({"questions": {}}, "missing_field", "state"),
    ({"states": ["a", None], "questions": {}}, "missing_field", "states[1]"),
    ({"state": "a", "states": ["b"], "questions": {}}, "invalid_request", "states"),
    (ask(NOUL | {"type": "bogus"}), "unknown_type", "questions.q.type"),
    (ask(NOUL | {"criteria": {"yes": "a", "no": "b"}}), "invalid_request", '"true"'),
    (
        ask(CHOICE | {"type": "score", "criteria": ["low", None]}),
        "invalid_request",
        "questions.q.criteria[1]",
    ),
    (ask(CHOICE | {"criteria": [1, "1"]}), "invalid_request", "criteria[1]"),
    (ask(CHOICE | {"criteria": [float("inf")]}), "invalid_request", "criteria[0]"),
    (ask(NOUL, head_max_len=True), "invalid_request", "head_max_len"),
    (ask(NOUL, head_max_len=2.0), "invalid_request", "head_max_len"),
    (ask(NOUL, max_len=0), "invalid_request", "max_len"),
    (ask(NOUL, max_len=8193), "invalid_request", "8192"),
    (ask(CHOICE, max_len=8), "max_tokens_exceeded", "raise max_len"),
    (ask(CHOICE | {"criteria": list(range(65537))}), "too_many", "65536"),
    ({"state": "", "questions": dict.fromkeys(map(str, range(65537)))}, "too_many", "65536"),
    (ask(NOUL, "~" * 140_000), "max_tokens_exceeded", "state: has over 131072 tokens"),
    (ask(NOUL, "~" * 99, max_len=36), "max_tokens_exceeded", "questions.q: leaves too little room"),
    ({"states": [0] * 1_000_001, "questions": {}}, "too_many", "1000000"),
    ({"states": [0] * 20_000, "questions": {"q" * 100_000: NOUL}}, "too_many", "response"),
]


def test_refusals_name_their_cause(layac, tiny):
    *errors, last = send(layac, tiny, *(each for each, _, _ in REFUSALS), REQUEST, status=REFUSED).responses
    for number, (response, (_, code, cause)) in enumerate(zip(errors, REFUSALS, strict=True), 1):
        error = response["error"]
        assert (error["line"], error["code"]) == (number, code), error
        assert cause in error["message"], error
    assert list(last["answers"]) == ["q"]


@pytest.mark.slow
def test_a_line_past_the_limit_is_skipped(layac, tiny):
    huge = json.dumps(ask(NOUL, "a" * (64 << 20)))
    refused, answered = send(layac, tiny, huge, REQUEST, status=REFUSED).responses
    assert refused["error"]["code"] == "body_too_large"
    assert list(answered["answers"]) == ["q"]
