"""All that decides an agent's answers, as one value that it can replace under running calls."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Mapping
from ctypes import byref
from typing import TYPE_CHECKING

from . import _abi
from ._codec import Json, encode
from ._engine import Job, Target, new_context
from ._library import WARNING, Handle, call_for_json, check, lib, log
from ._models import DEFAULT_MODEL, Opener, Path, Registry, starter_for, verify

if TYPE_CHECKING:
    from .teaching import Taught

TEMPERATURE_KEYS = ("temperature", "temperature_by_options")
BUDGET_KEYS = ("max_len", "head_max_len")


def _language_of(code: object) -> str:
    return str(code).replace("_", "-").partition("-")[0].lower()


class Setup:
    """Without a `source`, the model is the one that `taught` needs, or else the default.

    `calibration` only tells which version "starter" means; `calibrated` applies one.
    """

    def __init__(
        self,
        opener: Opener,
        source: str | None,
        digests: Mapping[str, str] | None,
        embedder: Path | None,
        taught: Path | Taught | None,
        calibration: Json | None,
    ) -> None:
        self.embedder = embedder
        self._given = (source, digests, taught)
        self.taught = None
        if taught is not None:
            from .teaching import Taught

            self.taught = taught if isinstance(taught, Taught) else Taught(taught)
        if source is None:
            source = self.taught.model_name() if self.taught else DEFAULT_MODEL
        self.source = "laya" if source in (None, DEFAULT_MODEL) else str(source)
        self.opener = opener = opener._replace(starter=self._starter_for(opener, calibration))

        self.pinned: Handle | None = None  # None if only a question that was not taught would need it.
        if source is not None:
            path = opener.find(source)
            if digests is not None:
                verify(path, digests)
            self.pinned = opener.open(path)
        self.calibration: Json | None = None
        self._calibrations: dict[str | None, bytes] = {}  # By language.
        self.lent_config: Json | None = None
        self.renew_registry()
        if self.taught:
            check(lib.taught_check(self.taught._handle, self.registry.handle, self.pinned))

    def _starter_for(self, opener: Opener, calibration: Json | None) -> bytes | None:
        if "starter" not in self.source.lower():  # Asking would load libcurl.
            return None
        if str(opener.device).startswith("coreml:"):
            from .coreml import _starter_of

            if exported := _starter_of(str(opener.device)):
                return exported
        return starter_for(self.taught._handle if self.taught else None, calibration)

    def suited_to(self, calibration: Json) -> Setup:
        """Itself, unless its model is the starter and the calibration is for another version of that."""
        if self._starter_for(self.opener, calibration) == self.opener.starter:
            return self
        return self.reloaded(None, None, calibration)

    def renew_registry(self) -> None:
        self.registry = Registry(self.opener)
        self.registry.set(_abi.DECISION, "model", self.source, self.pinned)
        self.registry.add_embedders(self.embedder)
        self._targets: dict[tuple[str | None, bool], Target] = {}
        self.usual_target = self.target_for(None, False)

    @property
    def model(self) -> Handle:
        return self.pinned or self.registry.get(_abi.DECISION)

    def reloaded(
        self, source: Path | None, digests: Mapping[str, str] | None, calibration: Json | None
    ) -> Setup:
        old_source, old_digests, taught = self._given
        if source is None and digests is None:
            digests = old_digests
        source = old_source if source is None else os.path.expanduser(source)
        setup = Setup(self.opener, source, digests, self.embedder, taught, calibration)
        if budgets := self.changed_budgets():
            setup.lend_config().update(budgets)
        return setup

    def calibrated(self, calibration: Json | None, by_language: Mapping[str, Json | None]) -> Setup:
        """A copy with another calibration. A language has temperatures of its own, and no bins."""
        setup = copy.copy(self)
        setup.calibration, setup._targets = calibration, {}
        setup._calibrations = {} if calibration is None else {None: encode(calibration)}
        for code, own in by_language.items():
            if not isinstance(code, str) or not isinstance(own, dict | None):
                raise ValueError("lang_temperatures must map the code of a language to a dict")
            for key in (own or {}).keys() - TEMPERATURE_KEYS:
                log(WARNING, f"{key!r} in lang_temperatures[{code!r}] is unknown and was ignored")
            usual = setup.read_calibration()
            members = {key: (own or {}).get(key) for key in TEMPERATURE_KEYS}
            if members["temperature"] is None:
                members["temperature"] = usual["temperature"]
            members["min_confidence"] = usual.get("min_confidence")
            setup._calibrations[_language_of(code)] = encode(members)
        setup.usual_target = setup.target_for(None, False)
        for language in setup._calibrations:  # The library checks a calibration when it creates a job.
            Job(setup.target_for(language, False), b'{"state": "", "questions": {}}').enter(new_context())
        return setup

    def read_calibration(self) -> Json:
        """A copy of the calibration in use, which at first is the checkpoint's own."""
        if self.calibration is not None:
            return copy.deepcopy(self.calibration)
        config, by_bucket = self.read_config(), self.describe()["temperatures"]
        return {
            "temperature": config.get("temperature", [1.0, 1.0, 1.0]),
            "temperature_by_options": {
                bucket: by_bucket[bucket]
                for bucket in config.get("temperature_by_options") or ()
                if bucket in by_bucket
            },
        }

    def target_for(self, lang: str | None, rows: bool) -> Target:
        if lang is not None and (lang := _language_of(lang)) not in self._calibrations:
            lang = None
        if (target := self._targets.get((lang, rows))) is None:
            options = _abi.JobOptions(
                rows=rows,
                registry=self.registry.handle.value,
                taught=self.taught._handle.value if self.taught else None,
                calibration=self._calibrations.get(lang),
            )
            target = Target(self.pinned, byref(options), (self.registry, self.taught))
            self._targets[lang, rows] = target
        return target

    def embedder_for(self, lang: str | None) -> Handle:
        from .lang import names_english

        name = None if self.embedder or lang is None or names_english(lang) else "multilingual"
        return self.registry.get(_abi.EMBEDDER, name)

    def describe(self) -> Json:
        info: Json = call_for_json(lib.model_info, self.model)
        return info

    def read_config(self) -> Json:
        info = self.describe()
        if os.path.isfile(info["path"]):
            budgets = {key: info[key] for key in BUDGET_KEYS}
            return {**budgets, "temperature_by_options": info["temperatures"]}
        with open(os.path.join(info["path"], "rl_agent_config.json"), "rb") as file:
            config: Json = json.load(file)
        return config

    def lend_config(self) -> Json:
        """The one dict that `Agent.cfg` gives. Upstream's users raise the budgets by writing to it."""
        if self.lent_config is None:
            config = self.read_config()
            self._own_budgets = {key: config.get(key) for key in BUDGET_KEYS}
            self.lent_config = config
        return self.lent_config

    def changed_budgets(self) -> Json:
        if (config := self.lent_config) is None:
            return {}
        return {key: config.get(key) for key, own in self._own_budgets.items() if config.get(key) != own}
