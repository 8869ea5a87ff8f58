#!/usr/bin/env python3
"""Check that each C file includes only what its layer may.

    check_layers.py [ROOT]

A folder of src/ includes only the folders before it in LAYERS. Back ends never include one another, and
only api/ names one. io/ and apps/ use the public headers, base/ and json/. Examples and the public headers
use only the public headers.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["base", "json", "unicode", "tokenizer", "weights", "compute", "backend"]
LAYERS += ["model", "decision", "text", "taught", "strategy", "eval", "teach", "scheduler", "tuning", "api"]
OUTSIDE = {"include": (), "examples": (), "io": ("base", "json"), "apps": ("base", "json")}
SUFFIXES = {".c", ".h", ".inc", ".cpp", ".cu", ".cuh"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def may_include(source: tuple[str, ...], target: tuple[str, ...]) -> bool:
    """Both are paths from the root of the project, in parts."""
    if target[0] == "include":
        return True
    if target[0] != "src":
        return target[0] == source[0]
    if source[0] != "src":
        return target[1] in OUTSIDE[source[0]]
    if target[1] == "backend":
        return source[1] == "api" or source[1:3] == target[1:3]
    return target[1] in LAYERS[: LAYERS.index(source[1]) + 1]


def resolve(root: Path, source: Path, name: str) -> Path | None:
    """The project's file that an include names, if it names one."""
    folders = [source.parent, *(root / top for top in ("include", "src", "io", "apps", "tests", "."))]
    found = ((folder / name).resolve() for folder in folders if (folder / name).is_file())
    return next((path for path in found if path.is_relative_to(root)), None)


def faults(root: Path) -> Iterator[str]:
    sources = sorted(
        path for top in ("src", *OUTSIDE) for path in (root / top).rglob("*") if path.suffix in SUFFIXES
    )
    if not sources:
        yield f"{root}: no C files"
    for source in sources:
        place = source.relative_to(root)
        if place.parts[0] == "src" and place.parts[1] not in LAYERS:
            yield f"{place}: its folder is not one of LAYERS in tools/check_layers.py"
            continue
        for number, line in enumerate(source.read_text(encoding="utf-8").split("\n"), 1):
            match = INCLUDE.match(line)
            target = resolve(root, source, match[1]) if match else None
            if target and not may_include(place.parts, target.relative_to(root).parts):
                yield f"{place}:{number}: may not include {target.relative_to(root)}"


if __name__ == "__main__":
    project = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    sys.exit("\n".join(faults(project.resolve())) or None)
