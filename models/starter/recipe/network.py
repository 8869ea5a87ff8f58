"""Laya's network with no head layer, in PyTorch. Weights go by their names in a checkpoint."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

from .rows import Row
from .tasks import Json

Weights = dict[str, torch.Tensor]
PADDING = -1


@dataclass
class Batch:
    ids: torch.Tensor
    markers: torch.Tensor  # 0 where a row has no more options.
    types: torch.Tensor
    targets: torch.Tensor

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in vars(self).values()))


def padded(lists: list[list[int]] | list[list[float]], filler: float) -> torch.Tensor:
    longest = max(map(len, lists))
    return torch.tensor([[*each, *[filler] * (longest - len(each))] for each in lists])


def collate(rows: list[Row]) -> Batch:
    return Batch(
        padded([row.ids for row in rows], PADDING),
        padded([row.markers for row in rows], 0),
        torch.tensor([row.type for row in rows]),
        padded([row.target for row in rows], 0.0),
    )


def norm(w: Weights, name: str, x: torch.Tensor) -> torch.Tensor:
    return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w.get(f"{name}.bias"))


def linear(w: Weights, prefix: str, x: torch.Tensor) -> torch.Tensor:
    return F.linear(x, w[f"{prefix}weight"], w.get(f"{prefix}bias"))


def attend(qkv: torch.Tensor, heads: int, visible: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
    rows, length, _ = qkv.shape
    qk, v = qkv.view(rows, length, 3, heads, -1).split([2, 1], 2)
    qk = qk * turns[0].to(qk.dtype) + qk.roll(qk.shape[-1] // 2, -1) * turns[1].to(qk.dtype)
    q, k, v = (x.transpose(1, 2) for x in (*qk.unbind(2), v.squeeze(2)))
    return F.scaled_dot_product_attention(q, k, v, visible).transpose(1, 2).reshape(rows, length, -1)


def rotations(positions: torch.Tensor, width: int, base: float) -> torch.Tensor:
    """The cosines and signed sines of RoPE, shaped to multiply queries and keys together."""
    angles = positions[:, None] * base ** (-torch.arange(0, width, 2, device=positions.device) / width)
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)])[:, :, None, None]


def encode(w: Weights, config: Json, ids: torch.Tensor) -> torch.Tensor:
    heads, positions = config["num_attention_heads"], torch.arange(ids.shape[1], device=ids.device)
    distances = (positions[:, None] - positions).abs()
    everything = (ids != PADDING)[:, None, None, :]
    # A padding token sees itself, so that no softmax is over nothing.
    window = everything & (distances <= config["local_attention"] // 2) | (distances == 0)
    views = {
        kind: (visible, rotations(positions, config["hidden_size"] // heads, config[f"{kind}_rope_theta"]))
        for kind, visible in (("global", everything), ("local", window))
    }
    x = norm(w, "encoder.embeddings.norm", w["encoder.embeddings.tok_embeddings.weight"][ids])
    for i in range(config["num_hidden_layers"]):
        layer = f"encoder.layers.{i}."
        view = views["local" if i % config["global_attn_every_n_layers"] else "global"]
        qkv = linear(w, layer + "attn.Wqkv.", norm(w, layer + "attn_norm", x) if i else x)
        x = x + linear(w, layer + "attn.Wo.", attend(qkv, heads, *view))
        value, gate = linear(w, layer + "mlp.Wi.", norm(w, layer + "mlp_norm", x)).chunk(2, -1)
        x = x + linear(w, layer + "mlp.Wo.", F.gelu(value) * gate)
    return norm(w, "encoder.final_norm", x)


def decide(w: Weights, config: Json, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    """Each option's logit, and the vector of each row's first token."""
    x = encode(w, config, batch.ids) + w["type_emb.weight"][batch.types][:, None]
    options = x.gather(1, batch.markers[..., None].expand(-1, -1, x.shape[-1]))
    with torch.autocast(x.device.type, enabled=False):
        logits = linear(w, "scorer.3.", F.gelu(linear(w, "scorer.1.", norm(w, "scorer.0", options))))
    return logits[..., 0].masked_fill(batch.markers == 0, -1e4), x[:, 0]


def losses(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return -(targets * logits.log_softmax(1)).sum(1)
