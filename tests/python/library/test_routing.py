"""Routing: upstream's decisions, and which model then answers."""

import shutil

import pytest
from hypothesis import given, settings, strategies as st

from conftest import DATA
from engine import as_lines, change_config, parse_lines, read_lines

CASES = read_lines(DATA / "routing.jsonl")
ENGLISH = "Where is the card that I ordered?"
GERMAN = "Wo ist die Karte, die ich bestellt habe?"
FRENCH = "Où est la carte que je vous ai commandée ?"
QUESTIONS = {"q": {"type": "choice", "instructions": "Which?", "criteria": ["a", "b", "c"]}}


@pytest.fixture(scope="module")
def route(driver):
    return lambda *requests: parse_lines(driver("inspect")("route", stdin=as_lines(*requests)).stdout)


@pytest.fixture(scope="module")
def other(tiny, tmp_path_factory):
    """The tiny checkpoint at other temperatures, so that its answers show which model gave them."""
    folder = shutil.copytree(tiny, tmp_path_factory.mktemp("routing") / "other")
    change_config(folder / "rl_agent_config.json", {"temperature": [4.5] * 3, "temperature_by_options": {}})
    return folder


@pytest.fixture
def ask(layac):
    def call(flags, *requests, status=0):
        lines = as_lines(*({"questions": QUESTIONS, **request} for request in requests))
        env = {"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": "/nonexistent"}
        done = layac(
            "predict", "--requests", "-", "--threads", 1, *flags, stdin=lines, status=status, env=env
        )
        return parse_lines(done.stdout), done.stderr

    return call


def test_the_model_is_upstreams(route):
    for case, ours in zip(CASES, route(*(case["request"] for case in CASES)), strict=True):
        theirs = case["upstream"]
        if (
            case["request"]["state"] == "cancel my plan now"
        ):  # Terse English, which upstream leaves undecided.
            assert (ours["model"], theirs["model"]) == ("english", "multilingual")
            continue
        assert (ours["model"], ours["workflow"]) == (theirs["model"], theirs["workflow"]), case
        assert ours["reason"]
        assert (ours["detection"] is None) == (theirs["detection"] is None), case
        if theirs["detection"]:
            assert list(ours["detection"]) == list(theirs["detection"])
            for key in ("script", "script_profile", "non_latin_fraction"):
                assert ours["detection"][key] == theirs["detection"][key], case


def test_a_foreign_line_is_named(route):
    [routing] = route(
        {"state": f"{ENGLISH} It has been a week, and I would like to know.\n  {GERMAN} \n{ENGLISH}"}
    )
    assert routing["detection"]["mixed_segment"] == GERMAN
    assert routing["detection"]["language"] == "de"
    assert GERMAN in routing["reason"]


@pytest.mark.parametrize(
    "key", ["model", "task", "lang", "lang_guess", "default_model", "auto_task_detection"]
)
def test_a_setting_of_the_wrong_type_is_refused(route, key):
    [error] = route({"state": ENGLISH, key: 7})
    assert error["message"].startswith(f"{key}: is an integer")


@settings(max_examples=5)
@given(st.lists(st.text(st.sampled_from("the der é.@-\n我ж 1")), min_size=20, max_size=20))
def test_a_batch_is_routed_state_by_state(route, texts):
    batch, *alone = route({"states": texts}, *({"state": text} for text in texts))
    assert batch["results"] == alone


def test_each_state_is_answered_by_its_own_model(ask, tiny, other):
    states = [ENGLISH, GERMAN, ENGLISH, "我被重复扣款了"]
    [batch], _ = ask(["-m", f"english={tiny}", "-m", f"multilingual={other}"], {"states": states})
    [first], _ = ask(["-m", tiny], {"states": states})
    [second], _ = ask(["-m", other], {"states": states})
    assert first["results"][1] != second["results"][1]
    routes = [result.pop("routing") for result in batch["results"]]
    assert [(each["model"], each["repo"]) for each in routes] == [
        ("english", str(tiny)),
        ("multilingual", str(other)),
    ] * 2
    assert batch["results"] == [(first, second)[i % 2]["results"][i] for i in range(4)]
    assert batch["total_usage"] == first["total_usage"]


def test_a_users_model_is_reached_by_name_or_by_language(ask, tiny, other):
    flags = ["-m", f"en={tiny}", "-m", f"ml={tiny}", "-m", f"DE={other}", "-m", other]
    requests = [
        {"state": GERMAN},
        {"state": FRENCH},
        {"state": ENGLISH, "lang": "de-AT"},
        {"state": GERMAN, "model": "Other"},
    ]
    responses, _ = ask(flags, *requests)
    assert [each["routing"]["model"] for each in responses] == ["de", "multilingual", "de", "other"]


def test_two_models_cannot_share_a_name(ask, tiny, other):
    _, stderr = ask(["-m", f"en={tiny}", "-m", f"English={other}"], status=2)
    assert "has the name of an earlier one" in stderr


def test_lang_is_a_default_for_requests(ask, tiny, other):
    flags = ["-m", f"english={tiny}", "-m", f"multilingual={other}", "--lang", "en"]
    responses, _ = ask(flags, {"state": "Card declined"}, {"state": "Card declined", "lang": "fr"})
    assert [each["routing"]["model"] for each in responses] == ["english", "multilingual"]


@pytest.mark.parametrize("name", ["acme/our-finetune", "./other", "", "typed-decisions", "x" * 300])
def test_an_unknown_model_is_refused_with_the_known_ones(ask, tiny, other, name):
    [response], _ = ask(["-m", f"a={tiny}", "-m", f"b={other}"], {"state": ENGLISH, "model": name}, status=4)
    assert response["error"]["code"] == "unknown_model"
    assert "a, b, or auto" in response["error"]["message"]


def test_a_lone_model_answers_and_says_so(ask, layac, tiny):
    responses, _ = ask(["-m", f"mine={tiny}"], {"state": GERMAN}, {"state": ENGLISH, "model": "english"})
    for response in responses:
        assert response["routing"]["model"] == "mine"
        assert response["routing"]["reason"].endswith("mine is the only model available")
    table = layac("predict", GERMAN, "--noul", "Yes?", "-m", tiny, "--lang", "de").stdout
    assert 'Model: tiny (explicit lang="de"; tiny is the only model available)' in table


def test_a_model_that_cannot_be_had_is_passed_over_unless_it_was_named(ask, tiny):
    flags = ["-m", "auto", "-m", f"english={tiny}"]
    responses, stderr = ask(flags, {"state": GERMAN}, {"state": GERMAN, "model": "multilingual"}, status=5)
    assert responses[0]["routing"]["reason"].endswith("multilingual could not be loaded, so english answers")
    assert "the model multilingual was passed over" in stderr
    assert "convaiinnovations/laya/multilingual" in responses[1]["error"]["message"]


def test_a_damaged_model_is_not_passed_over(ask, tiny, tmp_path):
    damaged = shutil.copytree(tiny, tmp_path / "damaged")
    (damaged / "model.safetensors").write_bytes(b"nothing")
    responses, _ = ask(
        ["-m", f"english={tiny}", "-m", f"ml={damaged}"], {"state": ENGLISH}, {"state": GERMAN}, status=5
    )
    assert "answers" in responses[0]
    assert "model.safetensors" in responses[1]["error"]["message"]


def test_a_pinned_model_says_what_it_ignores(ask, tiny, tmp_path):
    english = shutil.copytree(tiny, tmp_path / "english")
    responses, stderr = ask(
        ["-m", english],
        {"state": ENGLISH, "model": "laya"},
        {"state": ENGLISH, "model": "acme/x"},
        {"state": GERMAN},
    )
    assert not any("routing" in response for response in responses)
    assert "line 1" not in stderr
    assert 'line 2: model: "acme/x" was ignored' in stderr
    assert "line 3: a state does not look English" in stderr
