"""The model-written sets in ../written, as tasks.

A set is a TOML table. A line of its `rows` has a label for each question (or `-`), ` | `, and a text.
Each of its `questions` has a `type` and phrasings (`ask`). A choice has `options`, with descriptions.
A noul is labelled y or n, and may have `opposite` phrasings. A score is labelled from 0, and has `scales`.
"""

import tomllib
import zlib
from pathlib import Path

from .tasks import Json, Role, Task, grouped

FOLDER = Path(__file__).resolve().parent.parent / "written"


def role_of(file: str, name: str) -> Role:
    """About a tenth of the sets calibrate and a tenth test, whole. The presets' sets all train."""
    roles: dict[int, Role] = {0: "calibrate", 1: "test"}
    return "train" if file.startswith("preset-") else roles.get(zlib.crc32(name.encode()) % 10, "train")


def tasks_of(name: str, table: Json) -> list[Task]:
    lines = [line.split(" | ", 1) for line in table["rows"].splitlines() if line.strip()]
    rows = [(labels.split(), text.replace("\\n", "\n")) for labels, text in lines]
    if any(len(labels) != len(table["questions"]) for labels, _ in rows):
        raise ValueError(f"{name}: each row needs one label for each question")
    tasks = [
        Task(
            f"{name} {i}",
            question["type"],
            grouped((text, labels[i]) for labels, text in rows if labels[i] != "-"),
            question["ask"],
            opposites=question.get("opposite", []),
            descriptions=question.get("options", {}),
            scales=question.get("scales", []),
        )
        for i, question in enumerate(table["questions"])
    ]
    return [task for task in tasks if len(task.texts) > 1]


def read(role: Role) -> list[Task]:
    return [
        task
        for path in sorted(FOLDER.glob("*.toml"))
        for name, table in tomllib.loads(path.read_text(encoding="utf-8")).items()
        if role_of(path.name, name) == role
        for task in tasks_of(name, table)
    ]
