"""As much of liblayac as the GPU checks and timings need, with nothing to install."""

import ctypes as c
import json
import subprocess
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]


class ModelOptions(c.Structure):
    _fields_ = (
        ("size", c.c_size_t),
        ("device", c.c_char_p),
        ("precision", c.c_char_p),
        ("threads", c.c_int),
        ("isa", c.c_char_p),
        ("cache_dir", c.c_char_p),
    )


class ContextOptions(c.Structure):
    _fields_ = (("size", c.c_size_t), ("batch_tokens", c.c_size_t))


class QuantizeOptions(c.Structure):
    _fields_ = (("size", c.c_size_t), ("bits", c.c_int))


class LayacError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def in_one_row(request: bytes) -> bytes:
    """Makes each question one row, as upstream does. The later rounds of a scan or a tournament would depend
    on how near ties are rounded."""
    return request.replace(b"{", b'{"long_input": "truncate", "many_options": "fit", ', 1)


class Library:
    """The library and the test drivers of a build folder."""

    def __init__(self, build: Path) -> None:
        self.build = build.resolve()
        self.c = c.CDLL(str(self.build / "liblayac.so"))
        self.c.layac_error_message.restype = c.c_char_p

    def check(self, status: int) -> None:
        if status != 0:
            raise LayacError(status, self.c.layac_error_message().decode())

    def text(self, function: Any, *arguments: object) -> bytes:
        """Calls a function whose last argument receives a string."""
        result = c.c_char_p()
        self.check(function(*arguments, c.byref(result)))
        text = result.value or b""
        self.c.layac_free(result)
        return text

    def gpu(self) -> Json:
        """What `layac info` says of it."""
        facts: Json = json.loads(self.text(self.c.layac_system_info))["devices"]["cuda"]
        return facts

    def quantize(self, folder: Path, file: Path, bits: int) -> Path:
        options = QuantizeOptions(c.sizeof(QuantizeOptions), bits)
        self.check(self.c.layac_quantize(bytes(folder), bytes(file), c.byref(options), None))
        return file

    def make_checkpoint(self, folder: Path, *options: object) -> Path:
        subprocess.run([self.build / "tests/make_checkpoint", folder, *map(str, options)], check=True)
        return folder


class Model:
    """A model with a context of its own."""

    def __init__(
        self,
        library: Library,
        folder: Path,
        device: str = "cuda",
        isa: str = "",
        batch_tokens: int = 0,
        precision: str = "",
        cache: Path | None = None,
    ) -> None:
        """Without a cache, `auto` can keep no proof, and so stays in floats."""
        self.library = library
        self.model = c.c_void_p()
        self.context = c.c_void_p()
        precision = precision or ("f32" if device == "cpu" else "auto")
        options = ModelOptions(
            c.sizeof(ModelOptions),
            device.encode(),
            precision.encode(),
            0,
            isa.encode() or None,
            bytes(cache) if cache else b"",
        )
        library.check(library.c.layac_model_open(bytes(folder), c.byref(options), c.byref(self.model)))
        settings = ContextOptions(c.sizeof(ContextOptions), batch_tokens)
        library.check(library.c.layac_context_create(c.byref(settings), c.byref(self.context)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.library.c.layac_context_free(self.context)
        self.library.c.layac_model_release(self.model)

    def info(self) -> Json:
        facts: Json = json.loads(self.library.text(self.library.c.layac_model_info, self.model))
        return facts

    def predict(self, request: bytes) -> bytes:
        size = c.c_size_t(len(request))
        return self.library.text(self.library.c.layac_predict, self.context, self.model, request, size, None)

    def last_batch_tokens(self) -> int:
        rows, tokens = c.c_size_t(), c.c_size_t()
        self.library.c.layac_context_last_batch(self.context, c.byref(rows), c.byref(tokens))
        return tokens.value
