"""The three published layouts open: their settings and their tensors at full size, with weights of zero."""

import json
import math
import shutil

import pytest

from engine import ON_CPU, model_info

pytestmark = pytest.mark.slow

# Members of the published configs that have no bearing on answers, some of them with misleading values.
IGNORED = {
    "architectures": ["ModernBertForMaskedLM"],
    "classifier_pooling": "mean",
    "cls_token_id": 1,
    "decoder_bias": True,
    "dtype": "float32",
    "layer_norm_eps": 1e-5,
    "position_embedding_type": "sans_pos",
    "tie_word_embeddings": True,
}
LARGE = {"layers": 28, "width": 1024, "inner": 2624, "vocabulary": 50368, "bases": (160000.0, 10000.0)}
BASE = {"layers": 22, "width": 768, "inner": 1152, "vocabulary": 256000, "bases": (160000, 160000)}
BUCKETS = {"choice:2": 1.9063563, "choice:11+": 0.1005828, "noul:2": 1.9833995}


def encoder_config(layers, width, inner, vocabulary, bases):
    kinds = ("full_attention", "sliding_attention")
    return IGNORED | {
        "model_type": "modernbert",
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": width // 64,
        "vocab_size": vocabulary,
        "hidden_activation": "gelu",
        "local_attention": 128,
        "max_position_embeddings": 8192,
        "global_attn_every_n_layers": 3,
        "layer_types": [kinds[layer % 3 > 0] for layer in range(layers)],
        "rope_parameters": {
            kind: {"rope_theta": base, "rope_type": "default"}
            for kind, base in zip(kinds, bases, strict=True)
        },
    }


def tensor_shapes(layers, width, inner, vocabulary, bases):
    yield from [("temperature", [3]), ("type_emb.weight", [3, width])]
    yield "encoder.embeddings.tok_embeddings.weight", [vocabulary, width]
    norms = ["embeddings.norm", "final_norm"]
    for layer in range(layers):
        norms += [f"layers.{layer}.mlp_norm"] + [f"layers.{layer}.attn_norm"] * (layer > 0)
        matrices = {"attn.Wqkv": [3 * width, width], "attn.Wo": [width, width]}
        matrices |= {"mlp.Wi": [2 * inner, width], "mlp.Wo": [width, inner]}
        yield from ((f"encoder.layers.{layer}.{name}.weight", shape) for name, shape in matrices.items())
    yield from ((f"encoder.{name}.weight", [width]) for name in norms)

    biased = {"scorer.0.": [width], "scorer.1.": [width, width], "scorer.3.": [1, width]}
    biased |= {"act_head.0.": [256, width + 4], "act_head.2.": [2, 256]}
    head = {"self_attn.in_proj_": [3 * width, width], "self_attn.out_proj.": [width, width]}
    head |= {
        "linear1.": [4 * width, width],
        "linear2.": [width, 4 * width],
        "norm1.": [width],
        "norm2.": [width],
    }
    biased |= {f"head.layers.{layer}.{name}": shape for layer in range(2) for name, shape in head.items()}
    for name, shape in biased.items():
        yield from [(f"{name}weight", shape), (f"{name}bias", shape[:1])]


def write_zero_weights(path, shapes):
    """The file is sparse, so it takes no room."""
    header, end = {}, 0
    for name, shape in shapes:
        header[name] = {
            "dtype": "F16",
            "shape": shape,
            "data_offsets": [end, end := end + 2 * math.prod(shape)],
        }
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)
    return len(header)


@pytest.mark.parametrize(
    ("shapes", "budgets", "buckets", "tensors", "parameters"),
    [
        pytest.param(LARGE, (512, 192), BUCKETS, 206, 421_293_827, id="english"),
        pytest.param(BASE, (1024, 256), {}, 170, 321_908_995, id="multilingual"),
        pytest.param(LARGE, (1024, 256), BUCKETS, 206, 421_293_827, id="typed-decisions"),
    ],
)
def test_it_opens(layac, tiny, tmp_path, shapes, budgets, buckets, tensors, parameters):
    model = shutil.copytree(tiny, tmp_path / "model")
    agent = {"encoder": "any", "head_layers": 2, "max_len": budgets[0], "head_max_len": budgets[1]}
    agent |= {
        "max_prefixes": 6,
        "act_costs": {"escalate": 0.5},
        "amp_dtype": "bf16",
        "training": {"hours": 2},
    }
    (model / "rl_agent_config.json").write_text(json.dumps(agent | {"temperature_by_options": buckets}))
    (model / "encoder/config.json").write_text(json.dumps(encoder_config(**shapes)))
    assert write_zero_weights(model / "model.safetensors", tensor_shapes(**shapes)) == tensors

    info, _ = model_info(layac, model, *ON_CPU, "--precision", "int8", env={"LAYAC_CACHE": ""})
    assert (info["parameters"], info["max_len"], info["head_max_len"]) == (parameters, *budgets)
    assert info["clamped_temperatures"] == (["choice:11+"] if buckets else [])
