"""The structs and functions of the public headers, for ctypes. A test holds them to the headers."""

from __future__ import annotations

from ctypes import (
    CFUNCTYPE,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_size_t,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any

DECISION, EMBEDDER = 0, 1  # Both layac_model_kind and layac_hub_kind.

ProgressFn = CFUNCTYPE(c_bool, c_void_p, c_char_p, c_uint64, c_uint64)
NoticeFn = CFUNCTYPE(None, c_void_p, c_char_p)
ResolveFn = CFUNCTYPE(c_int, c_void_p, c_int, c_char_p, c_void_p)
ReadFn = CFUNCTYPE(None, c_void_p, c_size_t, c_size_t, c_void_p)
KernelRunFn = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p)
AcceptsFn = CFUNCTYPE(c_bool, c_void_p, c_void_p)
PrepareFn = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
ReleaseFn = CFUNCTYPE(None, c_void_p)
LoadFn = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p)
BackendRunFn = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)


def _fields(**members: Any) -> list[tuple[str, Any]]:
    return list(members.items())


class Options(Structure):
    """A struct that starts with its size."""

    def __init__(self, **members: Any) -> None:
        super().__init__(sizeof(self), **members)


class ModelOptions(Options):
    _fields_ = _fields(
        size=c_size_t,
        device=c_char_p,
        precision=c_char_p,
        threads=c_int,
        isa=c_char_p,
        cache_dir=c_char_p,
        progress=ProgressFn,
        progress_user=c_void_p,
        kernels=c_char_p,
        notice=NoticeFn,
    )


class QuantizeOptions(Options):
    _fields_ = _fields(size=c_size_t, bits=c_int, requests=c_char_p, requests_bytes=c_size_t, model=c_void_p)


class JobOptions(Options):
    _fields_ = _fields(
        size=c_size_t,
        rows=c_bool,
        user=c_void_p,
        registry=c_void_p,
        long_input=c_char_p,
        many_options=c_char_p,
        stability=c_bool,
        lang=c_char_p,
        most_rows=c_size_t,
        taught=c_void_p,
        calibration=c_char_p,
    )


class RegistryOptions(Options):
    _fields_ = _fields(size=c_size_t, resolve=ResolveFn, release=ReleaseFn, user=c_void_p)


class HubOptions(Options):
    _fields_ = _fields(
        size=c_size_t,
        kind=c_int,
        offline=c_bool,
        refresh=c_bool,
        token=c_char_p,
        progress=ProgressFn,
        notice=NoticeFn,
        user=c_void_p,
        starter=c_char_p,
    )


class EmbedOptions(Options):
    _fields_ = _fields(size=c_size_t, max_len=c_size_t, progress=ProgressFn, progress_user=c_void_p)


class TeachOptions(Options):
    _fields_ = _fields(
        size=c_size_t,
        registry=c_void_p,
        max_error=c_double,
        lang=c_char_p,
        method=c_char_p,
        calibration=c_char_p,
        progress=ProgressFn,
        progress_user=c_void_p,
    )


class EvalOutcome(Options):
    _fields_ = _fields(
        size=c_size_t,
        against=c_bool,
        response=c_char_p,
        response_bytes=c_size_t,
        error_code=c_char_p,
        error_message=c_char_p,
        latency_ms=c_double,
    )


class Kernel(Options):
    _fields_ = _fields(
        size=c_size_t,
        name=c_char_p,
        kind=c_int,
        user=c_void_p,
        run=KernelRunFn,
        accepts=AcceptsFn,
        prepare=PrepareFn,
        release=ReleaseFn,
    )


class Backend(Options):
    _fields_ = _fields(
        size=c_size_t, name=c_char_p, user=c_void_p, load=LoadFn, run=BackendRunFn, unload=ReleaseFn
    )


class Tensor(Structure):
    _fields_ = _fields(rows=c_size_t, columns=c_size_t, read=ReadFn)


class Buffer(Structure):
    _fields_ = _fields(index=c_size_t, width=c_size_t, wanted=c_bool)


class Step(Structure):
    _fields_ = _fields(
        index=c_size_t,
        name=c_char_p,
        kind=c_int,
        input=c_void_p,
        output=c_void_p,
        norm_weight=c_void_p,
        norm_bias=c_void_p,
        norm_epsilon=c_float,
        weight=c_void_p,
        bias=c_void_p,
        epilogue=c_int,
        sensitive=c_bool,
        heads=c_size_t,
        head_width=c_size_t,
        rope_base=c_double,
        window=c_int,
        uses_spans=c_bool,
    )


class Plan(Structure):
    _fields_ = _fields(
        step_count=c_size_t,
        steps=c_void_p,
        buffer_count=c_size_t,
        buffers=c_void_p,
        output_count=c_size_t,
        outputs=c_void_p,
        max_positions=c_size_t,
        parallel=c_bool,
    )


class Batch(Structure):
    _fields_ = _fields(
        sequence_count=c_size_t,
        token_count=c_size_t,
        wanted_count=c_size_t,
        ids=c_void_p,
        offsets=c_void_p,
        types=c_void_p,
        wanted=c_void_p,
        positions=c_void_p,
        spans=c_void_p,
    )


# In a signature, the first letter is the result. A "!" is a layac_status, for the caller to check.
LETTERS: dict[str, Any] = {
    "!": c_int,
    "b": c_bool,
    "d": c_double,
    "i": c_int,
    "p": c_void_p,
    "s": c_char_p,
    "v": None,
    "z": c_size_t,
}

SIGNATURES = {
    "version": "s",
    "free": "vp",
    "error_message": "s",
    "error_code": "s",
    "error_set": "iiss",  # And one more string, which is variadic.
    "model_open": "!spp",
    "model_retain": "pp",
    "model_release": "vp",
    "model_info": "!pp",
    "system_info": "!p",
    "quantize": "!sspp",
    "job_create": "!pszpp",
    "job_result": "!ppp",
    "job_warning": "spz",
    "job_cancel": "vp",
    "job_free": "vp",
    "context_create": "!pp",
    "context_free": "vp",
    "context_submit": "!pp",
    "context_step": "bp",
    "context_next": "pp",
    "registry_create": "!pp",
    "registry_release": "vp",
    "registry_set": "!pissp",
    "registry_get": "!pisp",
    "registry_info": "!pp",
    "route": "!szpp",
    "questions": "!szp",
    "expand": "!szp",
    "presets": "!p",
    "mail_clean": "!szp",
    "embed_width": "zp",
    "embed": "!ppppzppp",
    "eval_create": "!p",
    "eval_free": "vp",
    "eval_add": "!psz",
    "eval_record": "!pzp",
    "eval_report": "!psp",
    "eval_page": "!szp",
    "taught_open": "!sp",
    "taught_release": "vp",
    "taught_save": "!ps",
    "taught_info": "!pp",
    "taught_check": "!ppp",
    "teach": "!ppszppp",
    "calibrate": "!ppszppp",
    "records_fit": "!szsp",
    "plan_create": "!pp",
    "plan_free": "vp",
    "kernel_register": "!p",
    "backend_register": "!p",
    "model_drift": "!pszp",
    "plugin_check": "!pdp",
    "plugin_load": "!sp",
    "hub_resolve": "!sppp",
    "hub_starter_for": "!psp",
}

# Every prediction calls these, and converting an argument is half the cost of a call. Give them only ctypes'
# own objects, bytes and None.
UNCONVERTED = {"job_create", "context_submit", "context_step", "job_result", "job_warning", "job_free"}
