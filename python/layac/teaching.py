"""Teaching your own labels from examples. See docs/teach.md."""

from __future__ import annotations

import os
from collections.abc import Iterable
from ctypes import byref, c_char_p
from typing import TYPE_CHECKING, Any

from . import _abi
from ._codec import Json, Questions, check_many, check_state, decode, encode, is_missing, with_text_keys
from ._engine import new_context
from ._library import WARNING, Handle, Task, c_text, call_for_json, check, create, lib, log, take_bytes
from ._models import Opener, Path, Progress, Registry, starter_for
from .evals import read_cases

if TYPE_CHECKING:
    from ._setup import Setup

# Cases, each {"state", "expected": {id: gold answer}}; a JSON Lines file of those; or (state, label) pairs.
Examples = Path | Iterable[Json | tuple[Any, Any]]

# A taught file must not be able to make us fetch or open whatever it likes.
_OWN_NAMES = ("laya", "multilingual", "typed-decisions", "starter")


class Taught:
    """Questions that were taught, for `load(taught=...)`. `Taught(path)` reads a file."""

    def __init__(self, source: Path | Handle, report: Json | None = None) -> None:
        self.report = report  # What `teach` found. A file holds none.
        if not isinstance(source, Handle):
            source = create(lib.taught_open, lib.taught_release, c_text(source))
        self._handle = source
        self.info: Json = call_for_json(lib.taught_info, source)

    def __repr__(self) -> str:
        return f"Taught(questions={list(self.questions)})"

    @property
    def questions(self) -> Json:
        return dict(self.info["questions"])

    def save(self, path: Path) -> None:
        """The file appears only when it is whole."""
        check(lib.taught_save(self._handle, c_text(path)))

    def model_name(self) -> str | None:
        """The decision model that it needs, if any."""
        if self.info["model"] is None:
            return None
        name = self.info["model"]["name"]
        if name not in _OWN_NAMES and name.encode() != starter_for(self._handle, None):
            raise ValueError(f"the taught file needs the model {name!r}; give load() its path")
        return str(name)


def _request(examples: Examples, questions: Questions | None, clean_mail: bool) -> bytes:
    if not isinstance(examples, str | os.PathLike):
        check_many(examples, "examples")
    asked = {} if questions is None else dict(with_text_keys(questions)[0])
    given = set(asked)
    cases = []
    for index, case in enumerate(
        read_cases(examples) if isinstance(examples, str | os.PathLike) else examples
    ):
        if isinstance(case, tuple | list) and len(case) == 2 and len(given) <= 1:
            case = {"state": case[0], "expected": {next(iter(given), "label"): case[1]}}
        if not isinstance(case, dict):
            raise TypeError(
                f'examples[{index}]: give {{"state", "expected"}}, or (state, label) for one question'
            )
        source = f"line {case['line']}" if "line" in case else f"examples[{index}]"
        own = case.get("questions")
        for name, question in with_text_keys(own)[0].items() if isinstance(own, dict) else ():
            if name not in given and asked.setdefault(name, question) != question:
                raise ValueError(f"{source}: the question {name!r} differs from that of an earlier example")
        state = check_state(case.get("state"), f"the state of {source}")
        if isinstance(golds := case.get("expected"), dict):  # A NaN would become the label "NaN".
            golds = {name: None if is_missing(gold) else gold for name, gold in golds.items()}
        cases.append({"state": state, "expected": golds, "source": source})
    return encode({"questions": asked, "examples": cases, "clean_mail": clean_mail})


def _learn(
    function: Any, registry: Registry, request: bytes, result: Any, progress: Progress | None, **members: Any
) -> Json:
    task, text = Task(progress), c_char_p()
    options = _abi.TeachOptions(registry=registry.handle.value, progress=task.progress, **members)

    def call(_: Registry = registry) -> None:  # After Ctrl-C, the call outlives this function.
        check(
            function(new_context(), None, request, len(request), byref(options), byref(result), byref(text))
        )

    task.run(call)
    report: Json = decode(take_bytes(text))
    for note in report.get("notes", ()):
        log(WARNING, note)
    return report


def teach(
    examples: Examples,
    questions: Questions | None = None,
    *,
    model: Path = "laya",
    embedder: Path | None = None,
    max_error: float | None = None,
    method: str = "auto",
    lang: str | None = None,
    clean_mail: bool = False,
    **how: Any,
) -> Taught:
    """Learns to answer as the examples do. An id with no question becomes a choice among its gold answers.

    With `max_error`, a taught question abstains so that at most that share of its other answers is wrong. The
    other keywords are `device`, `precision`, `threads`, `cache_dir`, `token` and `progress`, as for `load`.
    """
    opener = Opener(**how)
    registry = Registry(opener)
    registry.set(_abi.DECISION, "model", model)
    registry.add_embedders(embedder)
    request, handle = _request(examples, questions, clean_mail), Handle(lib.taught_release)
    members = {"max_error": _share(max_error), "method": c_text(method), "lang": c_text(lang)}
    return Taught(handle, _learn(lib.teach, registry, request, handle, opener.progress, **members))


def calibrate(
    setup: Setup,
    examples: Examples,
    questions: Questions | None,
    *,
    max_error: float | None = None,
    lang: str | None = None,
    clean_mail: bool = False,
    progress: Progress | None = None,
) -> tuple[Json, Json]:
    """The calibration and the report. What the examples do not reach stays as `setup` has it."""
    request, text = _request(examples, questions, clean_mail), c_char_p()
    earlier = setup.calibration and encode(setup.calibration)
    members = {"max_error": _share(max_error), "lang": c_text(lang), "calibration": earlier}
    report = _learn(lib.calibrate, setup.registry, request, text, progress, **members)
    return decode(take_bytes(text)), report


def _share(max_error: float | None) -> float:
    if max_error == 0:  # To the library, 0 means no threshold.
        raise ValueError("max_error must be above 0; leave it out for no threshold")
    return max_error or 0.0
