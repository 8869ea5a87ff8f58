"""The weights that training changes: low-rank updates and norms in the encoder, and all of the head."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from .network import Weights


def read_encoder(folder: Path, device: torch.device) -> Weights:
    tensors = load_file(folder / "model.safetensors")
    return {f"encoder.{name}": tensor.to(device, torch.float32) for name, tensor in tensors.items()}


def new_linear(prefix: str, outputs: int, inputs: int) -> Weights:
    weight = torch.randn(outputs, inputs) / (3 * inputs) ** 0.5
    return {f"{prefix}weight": weight, f"{prefix}bias": torch.zeros(outputs)}


def new_adapter(encoder: Weights, rank: int) -> Weights:
    """It starts by changing nothing in the encoder."""
    final = encoder["encoder.final_norm.weight"]
    width = len(final)
    adapter = {"type_emb.weight": torch.zeros(3, width)}
    adapter |= {"scorer.0.weight": torch.ones(width), "scorer.0.bias": torch.zeros(width)}
    adapter |= new_linear("scorer.1.", width, width) | new_linear("scorer.3.", 1, width)
    for name, tensor in encoder.items():
        if tensor.dim() == 1:
            adapter[name] = tensor.clone()
        elif ".layers." in name:
            adapter[f"{name}.lora_a"] = torch.randn(rank, tensor.shape[1]) / tensor.shape[1] ** 0.5
            adapter[f"{name}.lora_b"] = torch.zeros(tensor.shape[0], rank)
    return {name: tensor.to(final.device).requires_grad_() for name, tensor in adapter.items()}


def merged(encoder: Weights, adapter: Weights) -> Weights:
    """As `layac_adapter_merge`. On thousands of tokens, this costs less than applying the updates apart."""
    weights = encoder | adapter
    for name, tensor in encoder.items():
        if f"{name}.lora_a" in adapter:
            weights[name] = torch.addmm(tensor, adapter[f"{name}.lora_b"], adapter[f"{name}.lora_a"])
    return weights
