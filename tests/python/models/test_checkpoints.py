"""Checkpoints of every supported form load alike. Damaged and unsupported ones are refused, by cause."""

import json
import shutil
import struct

import pytest

from engine import (
    CHOICE,
    EXACT,
    FAILED,
    ON_CPU,
    REQUEST,
    change_config,
    logits,
    read_tensors,
    send,
    write_tensors,
)

AGENT, ENCODER = "rl_agent_config.json", "encoder/config.json"
TOKENIZER, SPECIALS, WEIGHTS = (
    "tokenizer/tokenizer.json",
    "tokenizer/tokenizer_config.json",
    "model.safetensors",
)
FILES = [AGENT, ENCODER, TOKENIZER, SPECIALS, WEIGHTS]
SMALL = ("--width", 64, "--inner-width", 32, "--heads", 2, "--layers", 2, "--head-layers", 1)
MATRIX = "encoder.layers.1.attn.Wo.weight"


@pytest.fixture
def make(make_checkpoint):
    return lambda *options: make_checkpoint(*SMALL, *options)


@pytest.fixture(scope="module")
def original(make_checkpoint):
    return make_checkpoint(*SMALL)


@pytest.fixture
def model(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def refusal(layac, model):
    run = send(layac, model, REQUEST, status=FAILED)
    assert run.stdout == ""
    return run.stderr


# ---- What is accepted ----


def test_every_stored_type_and_spelling_gives_the_same_logits(layac, make):
    forms = [("--dtype", "f32"), ("--dtype", "bf16"), ("--mlx-names",), ("--old-spelling",)]
    expected = logits(layac, make("--coarse"))
    assert len(set(expected)) == len(expected)
    for form in forms:
        assert logits(layac, make("--coarse", *form)) == expected, form


def test_the_mlx_names_are_those_of_the_published_copies(make):
    names = set(read_tensors(make("--mlx-names")))
    assert {
        "head.layers.0.self_attn.in_proj.bias",
        "scorer.layers.3.weight",
        "act_head.layers.0.bias",
    } < names


@pytest.mark.each_isa
@pytest.mark.parametrize("precision", ["f32", "bf16", "int8"])
@pytest.mark.parametrize("kind", ["f16", "f32"])
def test_tensors_may_lie_in_any_order_at_odd_addresses(layac, make, kind, precision):
    model, flags = make("--dtype", kind), (*ON_CPU, "--precision", precision)
    expected = logits(layac, model, flags=flags)
    write_tensors(model, dict(reversed(read_tensors(model).items())), padding=1)
    assert logits(layac, model, flags=flags) == expected


@pytest.mark.parametrize(
    "shapes",
    [
        ("--width", 72, "--heads", 6, "--inner-width", 37),
        ("--width", 160, "--heads", 1, "--head-layers", 2, "--parallel"),
        ("--width", 6, "--heads", 3, "--inner-width", 1, "--head-layers", 0, "--local-attention", 1),
    ],
    ids=str,
)
def test_shapes_come_from_the_config(layac, make, shapes):
    model = make(*shapes)
    expected = logits(layac, model, flags=("--device", "ref", "--precision", "f32"))
    assert logits(layac, model) == pytest.approx(expected, abs=1e-4)


def test_files_may_be_links_and_are_left_as_they_are(layac, original, tmp_path):
    for name in FILES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(original / name)
    before = {path: path.stat().st_mtime_ns for path in original.rglob("*")}
    assert logits(layac, tmp_path) == logits(layac, original)
    assert {path: path.stat().st_mtime_ns for path in original.rglob("*")} == before


def test_configs_may_be_saved_on_windows(layac, original, model):
    for name in (AGENT, ENCODER, SPECIALS, TOKENIZER):
        text = json.dumps(json.loads((model / name).read_bytes()), indent=1)
        (model / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert logits(layac, model) == logits(layac, original)


def test_the_tokenizer_need_not_spell_every_language(layac, original, model):
    tokenizer = json.loads((model / TOKENIZER).read_bytes())
    tokenizer["model"]["vocab"]["unused"] = tokenizer["model"]["vocab"].pop("\xe8")  # It starts much Chinese.
    (model / TOKENIZER).write_text(json.dumps(tokenizer))
    assert logits(layac, model) == logits(layac, original)


def test_temperatures_are_clamped_with_a_warning(layac, model):
    by_bucket = {"choice:3-5": 0.1006, "choice:2": " 2.5 ", "score:2": "warm", "noul:2": 9}
    change_config(model / AGENT, {"temperature_by_options": by_bucket})
    found = json.loads(layac("info", model, "--json", *EXACT).stdout)["model"]["temperatures"]
    assert [found[bucket] for bucket in by_bucket] == [0.5, 2.5, 1, 5]
    assert "choice:3-5 is out of range and was clamped" in send(layac, model, REQUEST).stderr


# ---- What native ports have got wrong ----


@pytest.mark.parametrize("spelling", [(), ("--old-spelling",)], ids=["new", "old"])
def test_layer_0_is_global_and_both_bases_are_read(layac, make, spelling):
    def run(layers, *options):
        return logits(layac, make("--layers", layers, *spelling, *options))

    assert (
        run(1, "--sliding-rope-base", 50, "--local-attention", 2) == run(1) != run(1, "--full-rope-base", 50)
    )
    assert run(2, "--sliding-rope-base", 160000) != run(2)


def test_a_null_base_beside_those_of_each_kind_is_no_base(layac, make):
    model = make()
    bases = {"full_attention": {"rope_theta": 50}, "sliding_attention": {"rope_theta": 60}}
    change_config(model / ENCODER, {"rope_parameters": bases | {"rope_theta": None}})
    assert logits(layac, model) == logits(layac, make("--full-rope-base", 50, "--sliding-rope-base", 60))


def test_a_base_in_rope_scaling_overrides_both(layac, make):
    model = make()
    change_config(model / ENCODER, {"rope_scaling": {"rope_type": "default", "rope_theta": 50}})
    assert logits(layac, model) == logits(layac, make("--full-rope-base", 50, "--sliding-rope-base", 50))


@pytest.mark.parametrize("device", ["cpu", "ref"])
def test_the_window_includes_its_edge(layac, make, device):
    model = make("--layers", 1, "--head-layers", 0, "--local-attention", 128)
    change_config(model / ENCODER, {"layer_types": ["sliding_attention"]})
    question = CHOICE | {"criteria": ["~"]}  # Each ~ or ^ is a token.
    requests = [
        {"state": "~" * at + "^" + "~" * (69 - at), "questions": {"q": question}} for at in (69, 60, 61)
    ]
    run = send(layac, model, *requests, flags=("--device", device, "--precision", "f32", "--threads", 1))
    far, inside, outside = (response["rows"][0] for response in run.responses)
    caret = 5 + ord("^")
    assert [row["ids"].index(caret) - row["markers"][0] for row in (inside, outside)] == [64, 65]
    assert outside["logits"] == far["logits"] != inside["logits"]


def test_special_ids_come_from_the_tokenizer(layac, original, model):
    change_config(model / ENCODER, {"cls_token_id": 7, "sep_token_id": 8})
    change_config(model / SPECIALS, {"mask_token": {"content": "[MASK]", "lstrip": True}})
    assert logits(layac, model) == logits(layac, original)


# ---- What is refused ----


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_missing_cut_or_empty(layac, model, name):
    contents = (model / name).read_bytes()
    for kept in (contents[: len(contents) // 2], b""):
        (model / name).write_bytes(kept)
        said = refusal(layac, model)
        assert name in said
        assert name != WEIGHTS or "truncated" in said
    (model / name).unlink()
    assert f"it has no {name}" in refusal(layac, model)
    (model / name).mkdir()
    assert name in refusal(layac, model)


def test_a_file_in_place_of_the_folder(layac, original):
    assert "give the folder" in refusal(layac, original / WEIGHTS)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        (ENCODER, {"model_type": "bert"}, "only modernbert"),
        (ENCODER, {"hidden_activation": "gelu_new"}, "gelu_new"),
        (ENCODER, {"attention_bias": True}, "attention_bias"),
        (ENCODER, {"hidden_size": ...}, '"hidden_size" is missing'),
        (ENCODER, {"hidden_size": 128}, "but the config calls for [1024, 128]"),
        (ENCODER, {"num_attention_heads": 3}, "num_attention_heads"),
        (ENCODER, {"num_attention_heads": 0}, "num_attention_heads"),
        (ENCODER, {"num_hidden_layers": 10**30}, "num_hidden_layers"),
        (ENCODER, {"num_hidden_layers": 3, "layer_types": None}, "encoder.layers.2."),
        (ENCODER, {"num_hidden_layers": 1, "layer_types": None}, "encoder.layers.1."),
        (ENCODER, {"layer_types": ["full_attention", "linear_attention"]}, '"layer_types"[1]'),
        (ENCODER, {"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}, "yarn"),
        (ENCODER, {"rope_parameters": {"full_attention": {"rope_theta": float("nan")}}}, "rope_theta"),
        (ENCODER, {"rope_parameters": {"rope_theta": 50}}, "within full_attention"),
        (ENCODER, {"norm_eps": 0}, "norm_eps"),
        (AGENT, {"head_layers": ...}, '"head_layers" is missing'),
        (AGENT, {"option_layout": "diagonal"}, "option_layout"),
        (AGENT, {"temperature": [1, 1]}, "temperature"),
        (AGENT, {"max_len": 8193}, "max_position_embeddings"),
        (AGENT, {"act_costs": {"a": 1, "b": 2}}, "act_head.2"),
        (SPECIALS, {"mask_token": "<mask>"}, "<mask>, which tokenizer.json lacks"),
        (SPECIALS, {"cls_token": ...}, '"cls_token" is missing'),
        (TOKENIZER, {"model": {"type": "WordPiece", "vocab": {}}}, "WordPiece"),
    ],
    ids=str,
)
def test_a_config(layac, model, name, changes, cause):
    change_config(model / name, changes)
    assert cause in refusal(layac, model)


def test_a_tokenizer_with_more_ids_than_the_embedding(layac, model):
    tensors, name = read_tensors(model), "encoder.embeddings.tok_embeddings.weight"
    write_tensors(model, tensors | {name: ("F16", [300, 64], tensors[name][2][: 300 * 64 * 2])})
    change_config(model / ENCODER, {"vocab_size": 300})
    assert "only 300 rows" in refusal(layac, model)


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        (MATRIX, None, "is missing"),
        (MATRIX, ("F16", [32, 128], bytes(8192)), "has the shape [32, 128]"),
        (MATRIX, ("F16", [64, 64, 1], bytes(8192)), "has the shape [64, 64, 1]"),
        (MATRIX, ("F64", [64, 64], bytes(32768)), "has the type F64"),
        (MATRIX, ("F15", [64, 64], bytes(8192)), "has the unknown type"),
        (MATRIX, ("F16", [64, 64], bytes(8190)), "has 8190 bytes"),
        (MATRIX, ("F16", [2**40, 2**40], b""), "has a shape that is too large"),
        (MATRIX, ("F16", [-64, -64], bytes(8192)), 'has no valid "shape"'),
        ("encoder.layers.1.attn.Wo.bias", ("F16", [64], bytes(128)), "is not part of the model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tensor(layac, model, name, tensor, cause):
    tensors = read_tensors(model) | {name: tensor}
    write_tensors(model, {key: value for key, value in tensors.items() if value})
    assert f"{name} {cause}" in refusal(layac, model)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:40], "truncated within its header"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"\0", "follow the last tensor"),
        (lambda data: b"\xff" * 8 + data[8:], "not a safetensors file"),
        (lambda data: data[:9] + b"\xff" + data[10:], "the header is damaged"),
        (lambda _: b"<!doctype html><title>Sign in</title>", "not a safetensors file"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_weights_file(layac, model, change, cause):
    (model / WEIGHTS).write_bytes(change((model / WEIGHTS).read_bytes()))
    assert cause in refusal(layac, model)


@pytest.mark.each_isa
@pytest.mark.parametrize("precision", ["f32", "bf16", "int8"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        (MATRIX, "nan"),
        ("encoder.layers.0.mlp_norm.weight", "nan"),
        ("head.layers.0.linear1.bias", "nan"),
        ("encoder.layers.0.attn.Wqkv.weight", "inf"),
        ("act_head.2.bias", "nan"),
    ],
)
def test_a_weight_that_is_not_finite_gives_no_answer(layac, model, name, value, precision):
    tensors = read_tensors(model)
    kind, shape, data = tensors[name]
    write_tensors(model, tensors | {name: (kind, shape, struct.pack("<e", float(value)) + data[2:])})
    run = send(layac, model, REQUEST, flags=(*ON_CPU, "--precision", precision), status=FAILED)
    assert "finite" in run.stdout + run.stderr
    assert "answers" not in run.stdout
