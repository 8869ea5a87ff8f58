"""What the driver `gradients` computes, and the same by PyTorch. To record PyTorch's, with `laya` installed:

    python tests/python/gradients.py build

That compares every number, and keeps a sketch of each gradient in tests/data/train/gradients.json.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).resolve().parents[1] / "data/train/gradients.json"
RANK, WANTED, SKETCH = 16, 4, 6
# Between them: every kind of step and epilogue, both layouts, windows, and widths that fill no vector.
MODELS = {
    "tiny": [],
    "parallel": ["--parallel", "--layers", "2", "--head-layers", "0"],
    "odd": ["--width", "60", "--heads", "3", "--inner-width", "50", "--layers", "2", "--head-layers", "1"],
    "embedder": ["--embedder", "--layers", "2"],
}


class Pass:
    def __init__(self, printed, path):
        self.rows = json.loads(printed)
        numbers, count = np.fromfile(path, np.float32), self.rows["count"]
        self.values, self.gradients, self.moved = numbers[: 3 * count].reshape(3, count)
        self.output, self.output_gradient = numbers[3 * count :].reshape(2, -1)

    def factors(self, numbers):
        """Each update's down and up, with their padding."""
        for name, (start, inputs, outputs) in self.rows["updates"].items():
            middle = start + RANK * inputs
            yield f"{name} down", numbers[start:middle].reshape(RANK, inputs)
            yield f"{name} up", numbers[middle : middle + RANK * outputs].reshape(RANK, outputs)


def sketch(numbers):
    """The length, then sums with random signs. An error of some length moves each by about that much."""
    signs = np.random.RandomState(0).choice([-1.0, 1.0], (SKETCH, numbers.size))
    return np.array([np.linalg.norm(numbers), *signs @ numbers.ravel()])


def by_pytorch(folder, ours):
    """The output, the gradients, and the parameters after the driver's two steps."""
    import torch
    from laya.train import load_checkpoint
    from transformers import ModernBertModel

    is_embedder = (folder / "config.json").exists()
    model = ModernBertModel.from_pretrained(folder) if is_embedder else load_checkpoint(str(folder))[0]
    model, rows = model.double().eval().requires_grad_(False), ours.rows
    values = torch.tensor(ours.values, dtype=torch.float64, requires_grad=True)
    factors, weights = dict(ours.factors(values)), dict(model.named_parameters())
    for name in rows["updates"]:
        outputs, inputs = weights[name].shape
        weights[name] = (
            weights[name] + factors[f"{name} up"][:, :outputs].T @ factors[f"{name} down"][:, :inputs]
        )
    results = []
    for start, end, kind in zip(rows["offsets"], rows["offsets"][1:], rows["types"], strict=False):
        ids, positions, spans = (
            torch.tensor([rows[key][start:end]]) for key in ("ids", "positions", "spans")
        )
        given = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if not is_embedder:
            markers = torch.arange(WANTED)[None]
            given |= {"marker_pos": markers, "marker_mask": markers >= 0, "qtype": torch.tensor([kind])}
        if any(rows["spans"]):
            given |= {"position_ids": positions, "option_ids": spans}
        results.append(torch.func.functional_call(model, weights, (), given)[0][0, :WANTED].ravel())
    output = torch.cat(results)
    output.backward(torch.tensor(ours.output_gradient).to(output.dtype))
    gradients = values.grad.numpy().copy()
    optimizer = torch.optim.AdamW([values])
    for rate, gradient in (0.01, ours.gradients), (0.02, ours.values):
        optimizer.param_groups[0]["lr"], values.grad = rate, torch.tensor(gradient).double()
        torch.nn.utils.clip_grad_norm_(values, 1)
        optimizer.step()
    return output.detach().numpy(), gradients, values.detach().numpy()


def record(drivers, work):
    recording = {}
    for name, options in MODELS.items():
        subprocess.run([drivers / "make_checkpoint", work / name, *options], check=True)
        command = [drivers / "gradients", work / name, work / "numbers", "f32", "1", "0", "3"]
        ours = Pass(subprocess.check_output(command), work / "numbers")
        output, gradients, moved = by_pytorch(work / name, ours)
        theirs = {**dict(ours.factors(gradients)), "output": output, "moves": moved - ours.values}
        own = {**dict(ours.factors(ours.gradients)), "output": ours.output, "moves": ours.moved - ours.values}
        errors = {key: np.linalg.norm(own[key] - it) / np.linalg.norm(it) for key, it in theirs.items()}
        print(f"{name}: the largest relative error is {max(errors.values()):.1e}")
        recording[name] = {key: [float(f"{x:.7g}") for x in sketch(it)] for key, it in theirs.items()}
    RECORDING.write_text(json.dumps(recording).replace("], ", "],\n").replace("}, ", "},\n") + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(sys.argv[1]) / "tests", Path(folder))
