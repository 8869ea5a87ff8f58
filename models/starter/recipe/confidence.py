"""Fitting the temperatures and the action head, on tasks that training never saw."""

from dataclasses import dataclass
from pathlib import Path
from random import Random

import torch
import torch.nn.functional as F

from . import public, questions, written
from .adapter import new_linear
from .mixture import from_tasks
from .network import Weights, collate, decide, linear, losses
from .rows import TYPES, Row, batches
from .tasks import Case, Json

MOST_OPTIONS = 32


@dataclass
class Outcomes:
    logits: torch.Tensor
    firsts: torch.Tensor
    targets: torch.Tensor
    types: torch.Tensor
    options: torch.Tensor

    def right(self) -> torch.Tensor:
        return self.logits.argmax(1) == self.targets.argmax(1)


def calibration_cases(data: Path, count: int) -> list[Case]:
    """Half public and half written; half plain, and half as varied as in training."""
    r = Random(0)
    intents = [task for tasks in public.read(data, "calibrate").values() for task in tasks]
    makers = [
        from_tasks(tasks, draw)
        for tasks in (intents, written.read("calibrate"))
        for draw in (questions.draw_plain, questions.draw)
    ]
    return [r.choice(makers)(r) for _ in range(count)]


def outcomes_of(weights: Weights, config: Json, rows: list[Row]) -> Outcomes:
    parts = []
    for group in batches(rows, 32768):
        batch = collate(group).to(weights["type_emb.weight"].device)
        with torch.no_grad():
            logits, firsts = decide(weights, config, batch)
        spare = (0, MOST_OPTIONS - logits.shape[1])
        options = (batch.markers > 0).sum(1)
        parts.append(
            (F.pad(logits, spare, value=-1e4), firsts, F.pad(batch.targets, spare), batch.types, options)
        )
    return Outcomes(*map(torch.cat, zip(*parts, strict=True)))


def fit_temperatures(outcomes: Outcomes) -> list[float]:
    """For each type, the one with the least loss among those that layac accepts."""
    fitted = []
    for kind in range(len(TYPES)):
        logits, targets = outcomes.logits[outcomes.types == kind], outcomes.targets[outcomes.types == kind]
        fitted.append(
            min((losses(logits / (i / 20), targets).mean().item(), i / 20) for i in range(10, 101))[1]
        )
    return fitted


def fit_action_head(outcomes: Outcomes) -> Weights:
    """It learns whether the answer is right, mostly from the four statistics that follow the first token."""
    shares, options = outcomes.logits.softmax(1), outcomes.options.clamp_min(2)
    top, second = shares.topk(2).values.unbind(1)
    entropy = -(shares * shares.clamp_min(1e-9).log()).sum(1) / options.log()
    inputs = torch.cat([outcomes.firsts, torch.stack([top, top - second, entropy, options / 255], 1)], 1)
    scales = torch.full_like(inputs[0], 0.02 / outcomes.firsts.std().item())
    scales[-4:] = 3
    head = new_linear("act_head.0.", 256, len(scales)) | new_linear("act_head.2.", 2, 256)
    head = {name: tensor.to(inputs.device).requires_grad_() for name, tensor in head.items()}
    optimizer = torch.optim.AdamW(head.values(), 2e-3, weight_decay=0.1)
    for _ in range(200):
        logits = linear(head, "act_head.2.", F.gelu(linear(head, "act_head.0.", inputs * scales)))
        optimizer.zero_grad()
        F.cross_entropy(logits, (~outcomes.right()).long()).backward()
        optimizer.step()
    return head | {"act_head.0.weight": head["act_head.0.weight"] * scales}
