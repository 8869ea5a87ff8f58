"""Helpers for tests that ask a checkpoint questions, or change its files."""

import json
import struct
from pathlib import Path

from conftest import ROOT, Program

ON_CPU = ("--device", "cpu", "--threads", 1)
EXACT = (*ON_CPU, "--precision", "f32")
USAGE, REFUSED, FAILED = 2, 4, 5

CHOICE = {"type": "choice", "instructions": "Who?", "criteria": ["billing", "sales", "legal"]}
NOUL = {"type": "noul", "instructions": "A refund?"}
REQUEST = {"state": "I was billed twice for one order.", "questions": {"q": CHOICE}}
PLUGIN_SOURCE = (ROOT / "examples/attention_plugin.c").read_text()


def as_lines(*requests):
    """Requests that are already text or bytes are sent as they are."""
    texts = (json.dumps(each) if isinstance(each, dict) else each for each in requests)
    return b"".join((each.encode() if isinstance(each, str) else each) + b"\n" for each in texts)


def parse_lines(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


def read_lines(path: Path):
    return parse_lines(path.read_text(encoding="utf-8"))


def send(layac, model, *requests, flags=EXACT, **options):
    """Runs `predict --requests`, with rows. The run's `responses` are its lines, parsed."""
    run = layac(
        "predict", "-m", model, "--requests", "-", "--rows", *flags, stdin=as_lines(*requests), **options
    )
    run.responses = parse_lines(run.stdout)
    return run


def logits(layac, model, request=REQUEST, **options):
    return send(layac, model, request, **options).responses[0]["rows"][0]["logits"]


def model_info(layac, model, *flags, **options):
    """What `layac info` says of the model, and its messages."""
    run = layac("info", model, "--json", *flags, **options)
    return json.loads(run.stdout)["model"], run.stderr


def compile_plugin(folder: Path, source=PLUGIN_SOURCE):
    flags = ("-O1", "-shared", "-fPIC", "-I", ROOT / "include", "-xc", "-", "-lm")
    Program(Path("cc"))(*flags, "-o", folder / "plugin.so", stdin=source)
    return folder / "plugin.so"


def change_config(path: Path, changes):
    """A value of ... removes its key."""
    config = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in config.items() if value is not ...}))


def read_tensors(folder: Path):
    """Name to (type, shape, bytes)."""
    data = (folder / "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    body = data[start:]
    return {name: (it["dtype"], it["shape"], body[slice(*it["data_offsets"])]) for name, it in header.items()}


def write_tensors(folder: Path, tensors, padding=0):
    """The data starts `padding` bytes past a multiple of 8."""
    header, end = {}, 0
    for name, (kind, shape, data) in tensors.items():
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": [end, end := end + len(data)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8 + padding)
    body = b"".join(data for _, _, data in tensors.values())
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + body)


def plant_fault(tensors, name, size=4000):
    """Makes the f16 matrix `name`, which adds to the residual, one that int8 cannot hold.

    Its first two inputs become equal, and get weights of `size` and `-size`. Those cancel in floats, but
    integers lose all other weights to them.
    """
    for output, source in {"attn.Wo": "attn.Wqkv", "mlp.Wo": "mlp.Wi", "linear2": "linear1"}.items():
        if name.endswith(f"{output}.weight"):
            stem = name.removesuffix(f"{output}.weight") + source
    inputs = tensors[name][1][1]
    for part in {f"{stem}.weight", f"{stem}.bias"} & tensors.keys():
        kind, shape, data = tensors[part]
        rows, row = bytearray(data), len(data) // shape[0]
        for first in range(0, len(data), inputs * row):  # Of q, k and v, or of values and gates.
            rows[first + row : first + 2 * row] = rows[first : first + row]
        tensors[part] = kind, shape, bytes(rows)
    kind, shape, data = tensors[name]
    rows = bytearray(data)
    for number, start in enumerate(range(0, len(data), 2 * inputs)):
        sign = 1 if number % 3 else -1
        rows[start : start + 4] = struct.pack("<2e", sign * size, -sign * size)
    tensors[name] = kind, shape, bytes(rows)
