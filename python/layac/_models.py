"""Finding and opening models."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from ctypes import byref, c_char_p, c_void_p, cast, pointer
from typing import Any, NamedTuple

from . import _abi, errors
from ._codec import Json, encode, encode_lines
from ._library import (
    Handle,
    Task,
    c_text,
    call_for_bytes,
    call_for_json,
    check,
    create,
    guarded,
    io,
    lib,
    take_bytes,
)

Path = str | os.PathLike[str]
Progress = Callable[[str, int, int], object]

DEFAULT_MODEL = "convaiinnovations/laya"
EMBEDDERS = {"english": "granite-english", "multilingual": "granite-multilingual"}


class Opener(NamedTuple):
    """How models are fetched and where they run."""

    device: object = None
    precision: str | None = None
    threads: int = 0
    kernels: str | None = None
    cache_dir: Path | None = None
    token: str | None = None
    progress: Progress | None = None
    starter: bytes | None = None  # The version that the name "starter" stands for.

    def options(self, task: Task) -> _abi.ModelOptions:
        if not -(2**31) <= self.threads < 2**31:
            raise ValueError(f"threads is {self.threads}; give a number of cores, or 0 for all")
        return _abi.ModelOptions(
            device=c_text(self.device),
            precision=c_text(self.precision),
            threads=self.threads,
            cache_dir=c_text(self.cache_dir),
            kernels=c_text(self.kernels),
            progress=task.progress,
            notice=task.notice,
        )

    def find(self, source: Path, kind: int = _abi.DECISION) -> str:
        """The path of a model, which is downloaded if need be."""
        source = os.fspath(source)
        if os.sep in source and os.path.exists(source):
            return source
        task = Task(self.progress)
        options = _abi.HubOptions(
            kind=kind,
            token=c_text(self.token or None),
            progress=task.progress,
            notice=task.notice,
            starter=self.starter,
        )
        path = c_char_p()
        task.run(lambda: check(io.hub_resolve(c_text(source), byref(options), byref(path), None)))
        return os.fsdecode(take_bytes(path))

    def open(self, path: str) -> Handle:
        if str(self.device).partition(":")[0] != "coreml":
            return self.open_as_named(path)
        from .coreml import _serving

        with _serving(str(self.device), self.cache_dir):
            return self._replace(device="coreml").open_as_named(path)

    def open_as_named(self, path: str) -> Handle:
        task = Task(self.progress)
        options = self.options(task)
        return task.run(lambda: create(lib.model_open, lib.model_release, c_text(path), byref(options)))

    def for_embedders(self) -> Opener:
        """Custom kernels and back ends are for the decision model."""
        is_built_in = str(self.device).partition(":")[0] in ("auto", "cpu", "cuda", "mlx", "ref")
        return self._replace(device=self.device if is_built_in else None, kernels=None)


def name_source(source: Path, subfolder: str | None, revision: str | None) -> str:
    """Upstream's three arguments, as the one string that the library takes."""
    source = os.path.expanduser(source)
    whole = os.path.join(source, subfolder) if subfolder else source
    return f"{whole}@{revision}" if revision and not os.path.exists(source) else whole


def verify(folder: str, digests: Mapping[str, str]) -> None:
    """Holds files of a checkpoint to their SHA-256."""
    import hashlib

    if not isinstance(digests, Mapping):
        raise ValueError("expected_sha256 must map the names of files to their digests")
    for name, expected in digests.items():
        if os.path.isabs(name) or os.pardir in name.split("/"):
            raise ValueError(f"expected_sha256: {name!r} is not a path within the checkpoint")
        digest = hashlib.sha256()
        with open(os.path.join(folder, name), "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        if digest.hexdigest() != expected.strip().lower():
            raise errors.ModelError(
                f"{name} in {folder} has the SHA-256 {digest.hexdigest()}, not {expected}"
            )


def starter_for(taught: Handle | None, calibration: Json | None) -> bytes | None:
    """The version of the starter that they were made with, or else the newest."""
    name = c_char_p()
    check(io.hub_starter_for(taught, None if calibration is None else encode(calibration), byref(name)))
    return name.value


class Registry:
    """Models by name, each opened when a job first needs it."""

    def __init__(self, opener: Opener | None = None) -> None:
        how = opener or Opener()

        def resolve(_: object, kind: int, source: bytes, place: int) -> None:
            own = how.for_embedders() if kind == _abi.EMBEDDER else how
            model = own.open(own.find(os.fsdecode(source), kind))
            c_void_p.from_address(place).value = lib.model_retain(model)

        self._options = _abi.RegistryOptions(resolve=_abi.ResolveFn(guarded(resolve)))
        self.handle = create(lib.registry_create, lib.registry_release, byref(self._options))

    def set(self, kind: int, name: str, source: Path | None, model: Handle | None = None) -> None:
        check(lib.registry_set(self.handle, kind, c_text(name), c_text(source), model))

    def add_embedders(self, embedder: Path | None) -> None:
        """One embedder for all languages, or else the published two."""
        for name, source in ({"embedder": embedder} if embedder else EMBEDDERS).items():
            self.set(_abi.EMBEDDER, name, source)

    def get(self, kind: int, name: str | None = None) -> Handle:
        return create(lib.registry_get, lib.model_release, self.handle, kind, c_text(name))

    def names(self) -> list[str]:
        return [entry["name"] for entry in call_for_json(lib.registry_info, self.handle)["models"]]


def system_info() -> dict[str, Any]:
    """This machine's devices, instruction sets and threads, and the library's limits."""
    info: dict[str, Any] = call_for_json(lib.system_info)
    return info


def load_plugin(path: Path) -> list[str]:
    """Loads a plug-in that was written in C. Returns the names of its kernels, for `load(kernels=...)`."""
    names = call_for_bytes(lib.plugin_load, c_text(path)).decode()
    return names.split(",") if names else []


def quantize(
    model: Path,
    output: Path,
    bits: int = 8,
    *,
    requests: Iterable[Mapping[str, Any]] | None = None,
    threads: int = 0,
    token: str | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Saves a model as one quantized file, which `load` takes.

    The report gives its size, and how far the answers moved on `requests` or else on a built-in set.
    """
    if bits not in (4, 8):
        raise ValueError(f"bits is {bits!r}; give 8 or 4")
    opener = Opener(threads=threads, token=token, progress=progress)
    path, task = c_text(opener.find(model)), Task(progress)
    lines = encode_lines(requests)
    how = opener.options(task)
    options = _abi.QuantizeOptions(
        bits=bits, requests=lines, requests_bytes=len(lines or b""), model=cast(pointer(how), c_void_p)
    )
    report: dict[str, Any] = task.run(
        lambda: call_for_json(lib.quantize, path, c_text(output), byref(options))
    )
    return report
