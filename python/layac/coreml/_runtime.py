"""The back end: it runs each row through the shortest function of a package that holds it."""

import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import coremltools as ct
import numpy as np

from .. import errors
from .._messages import INFO, log
from ..backend import Batch, Plan, register_backend
from . import _export
from ._package import PADDING, Contents, create_whole, fingerprint, function_name, output_name


class Function(Protocol):
    def predict(self, inputs: Mapping[str, Any], /) -> Mapping[str, Any]: ...


class Program:
    def __init__(self, plan: Plan, functions: Mapping[int, Function], keep: object = None) -> None:
        """`keep` is whatever must last as long as the functions."""
        self.longest = max(functions)
        self.rows_run = 0
        self._outputs, self._functions, self._kept = len(plan.outputs), functions, keep
        self._lock = threading.Lock()  # Apple says to use a model on one thread at a time.

    def __call__(self, batch: Batch) -> list[Any]:
        with self._lock:
            rows = [self._run(batch, sequence) for sequence in range(len(batch.types))]
        return [np.concatenate(parts) for parts in zip(*rows, strict=True)]

    def _run(self, batch: Batch, sequence: int) -> list[Any]:
        start, end = map(int, batch.offsets[sequence : sequence + 2])
        tokens = min(length for length in self._functions if length >= end - start)

        def padded(values: Any, filler: int = 0) -> Any:
            row = np.full(tokens, filler, np.int32)
            row[: end - start] = 0 if values is None else values[start:end]
            return row

        outputs = self._functions[tokens].predict(
            {
                "ids": padded(batch.ids),
                "positions": padded(batch.positions),
                "spans": padded(batch.spans, PADDING),
                "question_type": batch.types[sequence : sequence + 1].astype(np.int32),
            }
        )
        self.rows_run += 1
        wanted = batch.wanted[(batch.wanted >= start) & (batch.wanted < end)] - start
        return [outputs[output_name(i)][0, :, 0].T[wanted] for i in range(self._outputs)]


def has_core_ml() -> bool:
    return sys.platform == "darwin" and bool(ct.utils._macos_version() >= (15, 0))


def cache_folder(given: str | os.PathLike[str] | None) -> tuple[Path, object]:
    """Beside the library's own cache. Without one it is temporary, and lasts as long as the second value."""
    root = os.environ.get("LAYAC_CACHE") if given is None else os.fspath(given)
    if root is None:
        xdg = os.environ.get("XDG_CACHE_HOME", "")
        root = os.path.join(xdg if os.path.isabs(xdg) else Path.home() / ".cache", "layac")
    if root:
        return Path(root, "coreml"), None
    temporary = tempfile.TemporaryDirectory(prefix="layac-")
    return Path(temporary.name), temporary


def compile_functions(package: Path, contents: Contents, cache: Path) -> dict[int, Function]:
    """The system caches its work for the Neural Engine by the compiled model's path, so keep that fixed."""
    manifest = (package / "Manifest.json").read_bytes()  # Each export has identifiers of its own.
    compiled = cache / f"{hashlib.sha256(manifest + contents.encode().encode()).hexdigest()[:16]}.mlmodelc"
    if not compiled.is_dir():
        log(INFO, f"compiling {package}")
        create_whole(compiled, lambda path: ct.utils.compile_model(str(package), path))
    units = ct.ComputeUnit.CPU_AND_NE
    return {
        tokens: ct.models.CompiledMLModel(str(compiled), units, function_name=function_name(tokens))
        for tokens in contents.lengths
    }


def load(plan: Plan, package: Path | tuple[int, ...], cache_dir: str | os.PathLike[str] | None) -> Program:
    """Given lengths in place of a package, it exports one into the cache."""
    cache, keep = cache_folder(cache_dir)
    checkpoint = fingerprint(plan)
    if isinstance(package, tuple):
        wanted = Contents(checkpoint, package, None)
        package = cache / f"{hashlib.sha256(wanted.encode().encode()).hexdigest()[:16]}.mlpackage"
        if not package.is_dir():
            log(INFO, f"exporting {package}")
            _export.write(plan, wanted, package)
    contents = Contents.read(package)
    if contents.checkpoint != checkpoint:
        raise errors.ModelError(f"{package} was exported from another checkpoint: export this one")
    return Program(plan, compile_functions(package, contents, cache), keep)


_opening = threading.Lock()


@contextmanager
def registered(loader: Callable[[Plan], Program]) -> Iterator[None]:
    """Models that are opened on the device meanwhile get this loader."""
    with _opening:
        register_backend("coreml")(loader)
        yield
