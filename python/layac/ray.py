"""Labelling on many machines, with Ray Data. It needs `pip install layac[ray]`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._codec import (
    Json,
    Questions,
    check_many,
    decode,
    each_state,
    encode,
    is_missing,
    restore_keys,
    with_text_keys,
)
from ._models import Path
from ._predictor import WHOLE_INPUT, expand
from .agent import Agent

try:
    import pyarrow
    import ray.data
except ImportError as error:
    raise ImportError("layac.ray needs Ray: pip install 'layac[ray]'") from error

Columns = dict[str, Any]  # A name to its Arrow type.


def _columns_of(questions: Questions) -> Columns:
    """As `layac label` names them. Fixed types let a block with no answers join the others."""
    columns = []
    for name, question in questions.items():
        columns.append((name, pyarrow.bool_() if question["type"] == "noul" else pyarrow.string()))
        columns.append((f"{name}_confidence", pyarrow.float64()))
        if question["type"] != "choice":
            columns.append((f"{name}_score", pyarrow.float64()))
    columns.append(("status", pyarrow.string()))
    [(name, count)] = Counter(name for name, _ in columns).most_common(1)
    if count > 1:
        raise ValueError(f"two of the added columns would be named {name!r}; rename that question")
    return dict(columns)


def _cells(result: Json) -> Json:
    cells, status = {}, "ok"
    for name, answer in result["answers"].items():
        kind = answer["type"]
        if kind == "score":
            shares = answer["probabilities"]
            cells[name] = answer["legend"][max(shares, key=shares.get)]
        else:
            cells[name] = str(answer["choice"]) if kind == "choice" else answer["noul"] >= 0.5
        cells[f"{name}_confidence"] = answer["answer_confidence"]
        if kind != "choice":
            cells[f"{name}_score"] = answer[kind]
        if answer.get("abstention") == "abstained":
            status = "abstained"
    dropped = result.get("usage", {}).get("state_tokens_dropped")
    return cells | {"status": f"{status} ({dropped} tokens not read)" if dropped else status}


def _is_empty(value: object) -> bool:
    return is_missing(value) or (isinstance(value, str) and not value.strip())


class _Actor:
    """It loads the model once, and holds nothing else, so Ray can give its batch to another."""

    def __init__(self, load: Json, options: Json, questions: Questions) -> None:
        self._agent, self._options, self._questions = Agent(**load), options, questions

    def _predict(self, states: list[Any]) -> list[Json]:
        return self._agent.predict_batch(states, self._questions, **self._options)


class _TableActor(_Actor):
    def __init__(self, load: Json, options: Json, questions: Questions, text: Any, added: Columns) -> None:
        super().__init__(load, options, questions)
        self._text, self._added = text, added

    def __call__(self, table: Any) -> Any:
        names = [self._text] if isinstance(self._text, str) else list(self._text)
        if lacking := set(names) - set(table.column_names):
            raise ValueError(f"there is no column {min(lacking)!r}; set text= to one of {table.column_names}")
        if taken := set(self._added) & set(table.column_names):
            raise ValueError(f"the data has a column {min(taken)!r} already; rename it, or the question")
        rows = table.select(names).to_pylist()
        filled = [index for index, row in enumerate(rows) if not all(map(_is_empty, row.values()))]
        states = [rows[index][self._text] if isinstance(self._text, str) else rows[index] for index in filled]
        cells: list[Json] = [{"status": "empty"}] * len(rows)
        for index, result in zip(filled, self._predict(states), strict=True):
            cells[index] = _cells(result)
        for name, kind in self._added.items():
            table = table.append_column(name, pyarrow.array([row.get(name) for row in cells], kind))
        return table


class _ListActor(_Actor):
    """States and results travel as JSON, which keeps their types and the order of their keys."""

    def __call__(self, table: Any) -> Any:
        results = self._predict([decode(state) for state in table["json"].to_pylist()])
        return table.drop_columns("json").append_column("json", pyarrow.array(map(encode, results)))


def _map(
    dataset: Any,
    actor: type[_Actor],
    arguments: tuple[Any, ...],
    *,
    model: Path | None = None,
    load: Mapping[str, Any] | None = None,
    actors: int | tuple[int, int] | None = None,
    num_cpus: float = 1,
    num_gpus: float = 0,
    batch_size: int = 256,
    **options: Any,
) -> Any:
    usual = {"device": "cuda" if num_gpus else "cpu", "threads": max(1, int(num_cpus))}
    how = {"model_id_or_path": model, **usual, **(load or {})}
    least, most = (actors, actors) if isinstance(actors, int) else actors or (1, None)
    # Ray gives an actor whole blocks, and a file of many rows may be a single one.
    return dataset.repartition(target_num_rows_per_block=batch_size).map_batches(
        actor,
        fn_constructor_args=(how, options, *arguments),
        compute=ray.data.ActorPoolStrategy(min_size=least, max_size=most),
        batch_format="pyarrow",
        batch_size=batch_size,
        num_cpus=num_cpus,
        num_gpus=num_gpus,
    )


def _is_csv(path: Path) -> bool:
    return os.fspath(path).rstrip("/").lower().endswith(".csv")


def _read(path: str, text: str | Sequence[str]) -> Any:
    if not _is_csv(path):
        return ray.data.read_parquet(path)
    from pyarrow import csv

    as_text = dict.fromkeys([text] if isinstance(text, str) else text, pyarrow.string())
    return ray.data.read_csv(
        path,
        parse_options=csv.ParseOptions(newlines_in_values=True),
        convert_options=csv.ConvertOptions(column_types=as_text),
    )


def _check(questions: object, options: Json) -> Json:
    """Gives all that is asked, and refuses here what would otherwise fail on every actor."""
    if not isinstance(questions, dict):
        raise TypeError(f"questions is {type(questions).__name__}; give a dict of id to question")
    return dict(expand("", questions, options)["questions"])


def label(
    data: Any,
    questions: Questions,
    *,
    text: str | Sequence[str] = "text",
    output: Path | None = None,
    keep_order: bool = False,
    **options: Any,
) -> Any:
    """Adds the columns of `layac label` to a Ray Dataset, on a pool of actors. The result is a lazy Dataset.

    `data` may also be a list of texts or of rows, or a path. `text` is the column to read; several make the
    state an object. With `output`, the job runs now, writes a folder of files and gives None. A path that
    ends with ".csv" means CSV, and any other Parquet. docs/python.md describes the other keywords.
    """
    if not (asked := _check(questions, options)):
        raise ValueError("give a question to label with; those of a file are layac.Taught(path).questions")
    added = _columns_of(asked)
    if isinstance(data, str | os.PathLike):
        data = _read(os.fspath(data), text)
    elif not isinstance(data, ray.data.Dataset):
        check_many(data, "data")
        data = ray.data.from_items([row if isinstance(row, dict) else {text: row} for row in data])
    labelled = _map(data, _TableActor, (with_text_keys(questions)[0], text, added), **WHOLE_INPUT | options)
    if keep_order:
        labelled.context.execution_options.preserve_order = True
    if output is None:
        return labelled
    write = labelled.write_csv if _is_csv(output) else labelled.write_parquet
    write(os.fspath(output), mode=ray.data.SaveMode.ERROR)
    return None


def predict_batch(states: Iterable[Any], questions: Questions, **options: Any) -> list[Json]:
    """`Agent.predict_batch` on a pool of actors: the whole result of each state, in order."""
    check_many(states)
    rows = [{"index": index, "json": encode(state)} for index, state in enumerate(each_state(states))]
    if not rows:
        return []
    _check(questions, options)
    questions, keys = with_text_keys(questions)
    done = _map(ray.data.from_items(rows), _ListActor, (questions,), **options).take_all()
    results = [decode(row["json"]) for row in sorted(done, key=lambda row: row["index"])]
    if keys:
        for result in results:
            restore_keys(result, keys)
    return results
