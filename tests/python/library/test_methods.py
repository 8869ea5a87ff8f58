"""Long input, many options and stability: each against upstream or its definition, then together."""

import functools
import json
import operator
import random

import pytest

from conftest import DATA
from engine import CHOICE, EXACT, NOUL, REFUSED, read_lines, send

LABELS = [f"{thing}_{fate}" for thing in ("card", "loan", "mail", "bill", "key") for fate in "abcde"]
MANY = CHOICE | {"criteria": LABELS}
LONG = " ".join(f"Note {i} says little of caf\u00e9 {i * 7}." for i in range(9))
SMALL_ROWS = {"max_len": 140, "head_max_len": 90}


@pytest.fixture
def ask(layac, tiny, tiny_embedder):
    def run(*requests, embedder=tiny_embedder, **options):
        return send(layac, tiny, *requests, flags=(*EXACT, "--embedder", embedder), **options)

    return run


def about(state, question, **members):
    return {"state": state, "questions": {"q": question}, **members}


def answer(response):
    return response["answers"]["q"]


# ---- Upstream ----


def assert_matches(ours, theirs, where):
    if isinstance(theirs, dict):
        assert [key for key in ours if key in theirs] == list(theirs), where
        assert not where.endswith("probabilities") or len(ours) == len(theirs), where
        for key, value in theirs.items():
            assert_matches(ours[key], value, f"{where}.{key}")
    elif isinstance(theirs, list):
        for i, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_matches(*pair, f"{where}[{i}]")
    elif isinstance(theirs, float):
        assert ours == pytest.approx(theirs, abs=0.0003), where
    else:
        assert (type(ours), ours) == (type(theirs), theirs), where


@pytest.mark.parametrize("name", ["tiny", pytest.param("starter", marks=pytest.mark.slow)])
def test_upstream_recording(layac, request, tiny_embedder, granite, name):
    embedder = tiny_embedder if name == "tiny" else granite("granite-english")
    requests, cases = (read_lines(DATA / f"methods/{file}.jsonl") for file in ("requests", name))
    model = request.getfixturevalue(name)
    run = send(layac, model, *(each["request"] for each in requests), flags=(*EXACT, "--embedder", embedder))
    for ours, case in zip(run.responses, cases, strict=True):
        usage = case["response"].pop("usage")  # Upstream miscounts the rest of it.
        assert ours["usage"].get("windows") == usage.get("windows")
        assert_matches(ours, case["response"], case["id"])


# ---- Long input ----


def drawn_text(draw):
    pieces = [
        "word ",
        "Stop. ",
        "\n",
        "e\u0301",
        "\U0001f642",
        "\u3002",
        "[MASK]",
        '"',
        "\\",
        "\t",
        "\0",
        "  ",
    ]
    return "".join(draw.choices(pieces, [8, 3, *[1] * 10], k=draw.randint(25, 45)))


def drawn_state(draw):
    return draw.choice(
        [
            drawn_text(draw),
            [{"role": "user", "content": drawn_text(draw)}, {"n": 1.5, "content": drawn_text(draw)}],
            {'k"\u00e9y': [[drawn_text(draw)], None, {}], "b": drawn_text(draw)},
        ]
    )


def test_a_passage_points_into_the_users_text(ask):
    draw = random.Random(6)
    states = [drawn_state(draw) for _ in range(16)]
    [response] = ask({"states": states, "questions": {"q": CHOICE}, "long_input": {"window": 40}}).responses
    passages = [answer(each)["passage"] for each in response["results"]]
    for state, passage in zip(states, passages, strict=True):
        text = state if isinstance(state, str) else json.dumps(state, ensure_ascii=False)
        assert text[passage["start"] : passage["end"]] == passage["text"]
        assert ("parts" in passage) != isinstance(state, str)
        for part in passage.get("parts", []):
            string = functools.reduce(operator.getitem, part["path"], state)
            quoted = json.dumps(string, ensure_ascii=False)
            at = text.index(quoted) + 1
            starts = [at + len(json.dumps(string[:i], ensure_ascii=False)) - 2 for i in range(len(string))]
            inside = [i for i, start in enumerate(starts) if passage["start"] <= start < passage["end"]]
            assert inside == list(range(part["start"], part["end"]))
    assert sum(len(each.get("parts", [])) for each in passages) >= 5

    [alone] = ask({"states": [each["text"] for each in passages], "questions": {"q": CHOICE}}).responses
    for scanned, plain in zip(response["results"], alone["results"], strict=True):
        assert answer(scanned)["probabilities"] == answer(plain)["probabilities"]


@pytest.mark.parametrize("state", [LONG, "\1" * 150, "no stop at all " * 12, "\u8bf7\u9000\u6b3e" * 15])
def test_a_scan_reads_everything(ask, state):
    """Whichever character changes, the answer of a noul, which hears every window, changes."""
    places = [0, *random.Random(1).sample(range(len(state)), 2), len(state) - 1]
    states = [state, *(state[:at] + "\2\3" + state[at + 1 :] for at in places)]
    [response] = ask({"states": states, "questions": {"q": NOUL}, "long_input": {"window": 60}}).responses
    first, *others = (answer(each)["noul"] for each in response["results"])
    assert first not in others


@pytest.mark.parametrize("wrap", [str, lambda text: {"body": text}])
def test_a_window_that_says_nothing_takes_no_part(ask, wrap):
    states = [
        wrap(f"{LONG}\n{gap}{LONG}{end}") for gap, end in (("", " "), ("", "\n"), ("\t " * 60, "\n" * 9))
    ]
    [response] = ask(
        {"states": states, "questions": {"q": NOUL}, "long_input": "scan", **SMALL_ROWS}
    ).responses
    counts = [each["usage"]["windows"] for each in response["results"]]
    assert counts[:2] == [18, 18]
    assert counts[2] <= 20


def test_a_noul_is_the_power_mean_of_its_sentences(ask):
    sentences = [f"Note {i} says little of {i * 7}." for i in range(12)]
    apart, whole = ask(
        {"states": sentences, "questions": {"q": NOUL}},
        about(" ".join(sentences), NOUL, long_input="scan", **SMALL_ROWS),
    ).responses
    yeses = [answer(each)["noul"] for each in apart["results"]]
    odds = (sum((yes / (1 - yes)) ** 5 for yes in yeses) / len(yeses)) ** (1 / 5)
    assert answer(whole)["noul"] == pytest.approx(odds / (1 + odds), abs=2e-4)
    assert answer(whole)["passage"]["text"] == sentences[yeses.index(max(yeses))]


@pytest.mark.slow
def test_the_starter_finds_a_planted_request(layac, starter):
    filler, plant = (
        "We walked home along the river as the lamps came on. " * 5,
        "Please refund the duplicate charge.",
    )
    questions = {"q": NOUL | {"instructions": "Is this about a refund?"}}
    request = {"states": [filler * 2, f"{filler}{plant} {filler}"], "questions": questions}
    [response] = send(layac, starter, request | {"long_input": "scan", "max_len": 100}).responses
    plain, planted = map(answer, response["results"])
    assert plain["noul"] < 0.5 < planted["noul"]
    assert planted["passage"]["text"] == plant


def test_a_state_that_fits_is_not_scanned(ask):
    plain, scanned, refused = ask(
        *(about(LONG, NOUL, long_input=policy) for policy in ("truncate", "scan", "refuse"))
    ).responses
    assert scanned["usage"].pop("windows") == 1
    assert plain == scanned == refused


def test_the_policies_for_a_state_that_does_not_fit(ask):
    requests = [about(LONG, NOUL, long_input=each, **SMALL_ROWS) for each in ("truncate", "scan", "refuse")]
    run = ask(*requests, status=REFUSED)
    cut, scanned, refused = run.responses
    assert cut["usage"]["truncated"] is True
    assert scanned["usage"]["truncated"] is False
    assert scanned["usage"]["state_tokens"] == cut["usage"]["state_tokens"]
    assert scanned["usage"]["windows"] == answer(scanned)["window"]["count"] > 1
    assert refused["error"]["code"] == "max_tokens_exceeded"
    assert "the state was cut" in run.stderr
    assert "was scanned in" in run.stderr


def test_windows_are_sized_by_the_real_question(ask):
    [response] = ask(about(LONG, MANY, long_input={"window": 500}, max_len=240)).responses
    window = answer(response)["window"]
    assert window["count"] > 1
    assert response["usage"]["state_tokens_dropped"] == 0


# ---- Many options ----


def test_usage_counts_every_round(ask):
    [response] = ask(about("hi", MANY, many_options={"method": "tournament", "group_size": 4})).responses
    assert response["tournament"]["q"]["rounds"] == 2
    assert len(response["rows"]) == 7 + 2 + 1
    assert response["usage"]["input_tokens"] == sum(len(row["ids"]) for row in response["rows"])


def test_a_threshold_is_that_of_the_question_as_asked(ask):
    gate = {"min_confidence": {"choice:11+": 1, "choice:2": 0.001}}
    methods = ["tournament", {"k": 2}, {"method": "tournament", "rule": "upstream"}]
    run = ask(*(about("hi", MANY, many_options=each, **gate) for each in methods))
    assert [answer(each)["abstention_threshold"] for each in run.responses] == [1, 1, 0.001]


def test_auto_narrows_only_what_needs_it_and_says_so(ask, tmp_path):
    request = {"state": "hi", "questions": {"few": CHOICE, "q": MANY}, "many_options": "auto"}
    run = ask(request)
    assert list(run.responses[0]["shortlist"]) == ["q"]
    assert list(answer(run.responses[0])["probabilities"]) == run.responses[0]["shortlist"]["q"]["labels"]
    assert "shortlisted" in run.stderr

    run = ask(request, embedder=tmp_path / "missing")
    assert list(run.responses[0]["tournament"]) == ["q"]
    assert "tournament" in run.stderr
    run = ask(request | {"many_options": "shortlist"}, embedder=tmp_path / "missing", status=None)
    assert "a shortlist needs an embedder" in run.stdout + run.stderr


def test_the_blend_runs_from_the_scores_to_the_model(ask):
    scores = [0.001 * (i % 9) for i in range(len(LABELS))]
    best = [LABELS[i] for i in (8, 17, 7)]
    shortlist = {"method": "shortlist", "k": 3, "scores": {"q": scores}}
    *blends, plain = ask(
        *(about("hi", MANY, many_options=shortlist | {"blend": blend}) for blend in (0, 0.25, 1)),
        about("hi", CHOICE | {"criteria": best}),
    ).responses
    own, mixed, model = (list(answer(each)["probabilities"].values()) for each in blends)
    assert blends[0]["shortlist"]["q"]["labels"] == best
    assert own[0] == own[1] > own[2]
    assert answer(blends[2]) == answer(plain)
    product = [a**0.75 * b**0.25 for a, b in zip(own, model, strict=True)]
    assert mixed == pytest.approx([each / sum(product) for each in product], abs=0.002)


def test_ten_thousand_options(ask):
    question = CHOICE | {"criteria": [str(i) for i in range(10_000)]}
    scores = [-abs(i - 7777) / 10 for i in range(10_000)]
    [response] = ask(
        about("hi", question, many_options={"method": "shortlist", "scores": {"q": scores}})
    ).responses
    assert answer(response)["choice"] == "7777"


@pytest.mark.parametrize("method", [{"method": "tournament", "group_size": 2}, {"blend": 1}])
def test_options_that_read_the_same_are_scored_the_same(ask, method):
    labels = [letter + "\1" * 50 + str(i) for i in range(2) for letter in "ab"]
    run = ask(about("hi", CHOICE | {"criteria": labels}, many_options=method))
    probabilities = answer(run.responses[0])["probabilities"]
    assert sum(probabilities.values()) == pytest.approx(1, abs=0.001)
    assert [probabilities[label] for label in labels[:2]] == [probabilities[label] for label in labels[2:]]
    assert run.responses[0]["usage"]["options"]["q"]["distinct"] == 2
    assert "read the same" in run.stderr


def test_a_tournament_does_not_cut_options_into_twins(ask):
    labels = ["\1" * 18 + letter for letter in "abcdefghijklmnopq"]
    run = ask(about("hi", CHOICE | {"criteria": labels}, many_options="tournament"))
    assert "groups hold 8 options" in run.stderr
    assert all(len(row["markers"]) <= 8 for row in run.responses[0]["rows"])
    assert "options" not in run.responses[0]["usage"]


# ---- Stability ----


def test_stability_averages_rotations(ask):
    states = [f"Case {i}" for i in range(6)]
    orders = [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
    questions = {str(i): CHOICE | {"option_order": order} for i, order in enumerate(orders)}
    apart, averaged, clear = ask(
        {"states": states, "questions": questions},
        {"states": states, "questions": {"q": CHOICE}, "stability": {"margin": 1}},
        about(states[0], CHOICE, stability={"margin": 0}),
    ).responses
    for each, stable in zip(apart["results"], averaged["results"], strict=True):
        answers = list(each["answers"].values())
        agreeing = sum(one["choice"] == answers[0]["choice"] for one in answers)
        assert answer(stable)["stability"] == {"orders": 3, "agreeing": agreeing, "held": agreeing == 3}
        for label, probability in answer(stable)["probabilities"].items():
            assert probability == pytest.approx(
                sum(one["probabilities"][label] for one in answers) / 3, abs=2e-4
            )
        assert stable["usage"]["input_tokens"] == each["usage"]["input_tokens"]
    assert answer(clear).pop("stability") == {"orders": 1, "agreeing": 1, "held": None}
    assert answer(clear) == apart["results"][0]["answers"]["0"]


@pytest.mark.parametrize(
    "question", [NOUL, {"type": "score", "instructions": "How?", "criteria": ["low", "high"]}]
)
def test_stability_keeps_an_order_that_has_a_meaning(ask, question):
    plain, stable = ask(
        about("A case", question), about("A case", question, stability={"margin": 1})
    ).responses
    assert answer(stable).pop("stability") == {"orders": 1, "agreeing": 1, "held": None}
    assert stable == plain


# ---- Together ----


@pytest.mark.parametrize("many_options", [{"k": 3}, "tournament"])
def test_all_of_it_combines_and_a_batch_changes_nothing(ask, many_options):
    shared = {
        "questions": {"q": MANY, "r": NOUL},
        "long_input": {"window": 90},
        "many_options": many_options,
        "stability": {"margin": 1, "orders": 2},
        "min_confidence": 1,
    }
    states = [LONG[:150], "short", [{"content": LONG[:120]}]]
    batch, *alone = ask({"states": states} | shared, *({"state": each} | shared for each in states)).responses
    for result in (*batch["results"], *alone):
        result.pop("routing", None)
    assert batch["results"] == alone
    assert batch["total_usage"]["input_tokens"] == sum(each["usage"]["input_tokens"] for each in alone)
    assert {"passage", "stability", "low_confidence"} <= set(answer(alone[0]))


FAULTS = [
    ({"long_input": "skim"}, 'long_input: is "skim"; give "whole", "truncate"'),
    ({"long_input": {"method": 1}}, "long_input.method: is "),
    ({"long_input": {"windows": 9}}, 'long_input: has the key "windows"'),
    ({"long_input": {"method": "refuse", "window": 9}}, 'refuse takes only "method"'),
    ({"long_input": {"window": 0}}, "long_input.window: give an integer"),
    ({"long_input": {"window": 9, "stride": 10}}, "some would go unread"),
    ({"long_input": {"rule": "theirs"}}, "long_input.rule: is "),
    (
        {"long_input": "scan", "max_len": 30, "questions": {"q": CHOICE | {"criteria": ["\1" * 20]}}},
        "no room",
    ),
    ({"many_options": True}, "many_options: is "),
    ({"many_options": {"method": "tournament", "k": 3}}, 'has the key "k"'),
    ({"many_options": {"group_size": 1}}, "many_options.group_size: "),
    ({"many_options": {"blend": 1.5}}, "many_options.blend: "),
    ({"many_options": {"method": "shortlist", "scores": {"q": [1]}}}, "a list of 25 cosines"),
    ({"many_options": {"method": "shortlist", "scores": {"x": []}}}, "the id of no choice"),
    ({"many_options": "tournament", "max_len": 60}, "do not fit"),
    ({"stability": "yes"}, "stability: is "),
    ({"stability": {"orders": 65}}, "stability.orders: "),
]


def test_faults_are_refused_by_name(ask):
    run = ask(*(about("hi", MANY) | members for members, _ in FAULTS), status=REFUSED)
    for response, (_, words) in zip(run.responses, FAULTS, strict=True):
        assert words in response["error"]["message"]


def test_a_misspelt_member_is_named(ask):
    assert 'did you mean "long_input"' in ask(about("hi", NOUL, long_inputs="scan")).stderr
