"""Core ML: `export` writes a package, and `layac.load(..., device="coreml")` runs one. See docs/apple.md."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import errors
from .._codec import Json, encode_lines
from .._library import Task, call_for_json, lib
from .._models import Opener

if TYPE_CHECKING:
    from ..backend import Plan
    from ._package import Contents

__all__ = ["export"]

DEVICE = "coreml"
LENGTHS = (64, 128, 256, 512)
LENGTH_MOST = 8192
BITS = (8, 6, 4)
# By the start of the fingerprint that a package stores.
_EARLIER_STARTERS = {"6a416330a41c121d": b"starter@v1"}


def _need_coremltools() -> None:
    if not importlib.util.find_spec("coremltools"):
        raise errors.DeviceError("Core ML needs Python 3.13 or older, and pip install 'layac[coreml]'")


def _package_of(device: str) -> Path | None:
    path = device.partition(":")[2]
    return Path(path).expanduser() if path else None


def _starter_of(device: str) -> bytes | None:
    """The version of the starter that the device's package was exported from, unless that is the newest."""
    if not (package := _package_of(device)):
        return None
    _need_coremltools()
    from ._package import Contents

    return _EARLIER_STARTERS.get(Contents.read(package).checkpoint[:16])


def _serving(device: str, cache_dir: str | os.PathLike[str] | None) -> AbstractContextManager[None]:
    """While it is entered, the device "coreml" means `device`, which is "coreml" or "coreml:PACKAGE"."""
    _need_coremltools()
    from . import _runtime

    if not _runtime.has_core_ml():
        raise errors.DeviceError(
            "Core ML needs macOS 15 or later: use another device here, and layac.coreml.export for a package"
        )
    return _runtime.registered(lambda plan: _runtime.load(plan, _package_of(device), cache_dir))


def _measure(path: str, package: Path, contents: Contents, lines: bytes | None) -> Json:
    from . import _runtime
    from ._evaluator import Evaluator
    from ._package import function_name

    programs: list[_runtime.Program] = []
    native = _runtime.has_core_ml()

    def load(plan: Plan) -> _runtime.Program:
        evaluators = {tokens: Evaluator(package, function_name(tokens)) for tokens in contents.lengths}
        programs.append(_runtime.load(plan, package, "") if native else _runtime.Program(plan, evaluators))
        return programs[0]

    with _runtime.registered(load):
        model = Opener(DEVICE, "f32", cache_dir="").open_as_named(path)
    drift: Json = Task().run(lambda: call_for_json(lib.model_drift, model, lines, len(lines or b"")))
    rows = programs.pop().rows_run
    if not rows:  # The CPU answered them all, which says nothing of the package.
        drift = {"passed": False, "answers": 0}
    return drift | {"rows_in_package": rows, "measured_with": "Core ML" if native else "NumPy"}


def export(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    lengths: Iterable[int] = LENGTHS,
    bits: int | None = None,
    requests: Iterable[Mapping[str, Any]] | None = None,
    measure: bool = True,
    token: str | None = None,
) -> Json:
    """Saves a model as an .mlpackage, with a function for rows of up to each of the `lengths`.

    `bits` stores the weights as palettes. The report gives the size and, if `measure`, how far the answers
    moved on `requests` or else on a built-in set.
    """
    package, sizes = Path(output), list(lengths)
    if package.suffix != ".mlpackage":
        raise errors.ArgumentError(f"{package} must end in .mlpackage")
    if os.path.lexists(package):
        raise errors.ArgumentError(f"{package} exists: remove it, or choose another name")
    if bits not in (None, *BITS):
        raise errors.ArgumentError(f"bits is {bits!r}; give 8, 6 or 4, or None for fp16")
    if not sizes or not all(type(size) is int and 2 <= size <= LENGTH_MOST for size in sizes):
        raise errors.ArgumentError(f"lengths is {sizes!r}; give numbers of tokens from 2 to {LENGTH_MOST}")
    lines = encode_lines(requests)
    _need_coremltools()
    from ..agent import Agent
    from ..backend import plan_of
    from ._export import write
    from ._package import Contents, fingerprint

    path = Opener(token=token).find(os.path.expanduser(model))
    plan = plan_of(Agent(path, device="ref"))  # That device packs no weights.
    contents = Contents(fingerprint(plan), tuple(sorted(set(sizes))), bits)
    write(plan, contents, package)
    size = sum(file.stat().st_size for file in package.rglob("*") if file.is_file())
    report = {"path": str(package), "bytes": size, "lengths": list(contents.lengths), "bits": bits}
    return report | _measure(path, package, contents, lines) if measure else report
