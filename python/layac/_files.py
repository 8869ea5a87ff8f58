"""Files of rows. The library reads CSV, JSON and text; Parquet, Excel and mail have their own readers."""

from __future__ import annotations

import datetime
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from . import _native, errors
from ._codec import Json, is_missing
from ._frames import Column, Text, add_columns, library_of, names_of, read_cell
from ._models import encode_path

ROWS_AT_ONCE = 4096
EXCEL_ROWS_MAX, EXCEL_CELL_MAX = 1_048_576, 32_767
MARK = "layac label"  # In the metadata of an output, which only then may be replaced.

_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".eml": "mail", ".mbox": "mail", ".mbx": "mail"}
_FORMATS |= dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "excel")


def _need(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"this file needs {module}: pip install 'layac[{extra}]'") from error


def _list_files(path: Path) -> list[Path]:
    """Hidden files, and markers such as Spark's _SUCCESS, are no part of a folder."""
    files = (
        file for file in path.rglob("*") if file.is_file() and file.name not in ("_SUCCESS", "_metadata")
    )
    shown = [file for file in files if not any(part[0] == "." for part in file.relative_to(path).parts)]
    return sorted(shown) if path.is_dir() else [path]


def format_of(path: Path) -> str | None:
    """One of "parquet", "excel" and "mail"; or None for what the library reads."""
    if path.is_file() and not path.suffix:  # As Thunderbird names its mailboxes.
        with path.open("rb") as file:
            return "mail" if file.read(5) == b"From " else None
    formats = {_FORMATS.get(file.suffix.lower()) for file in _list_files(path)}
    if len(formats) > 1:
        raise ValueError(f"{path} holds files of several formats; give a folder that has only one")
    return formats.pop() if formats else None


def choose_text(path: Path, text: Text) -> Text:
    return ["subject", "body"] if text is None and format_of(path) == "mail" else text


# ---- Reading ----


def read(path: Path, wanted: list[str], encoding: str | None) -> Iterator[Any]:
    """The rows of a file or folder, in one or more tables. `wanted` helps to find a CSV's header."""
    os.stat(path)
    kind = format_of(path)
    if kind is None:
        names, rows = _native.read_table(encode_path(path), encoding, wanted)
        if bad := next((row for row in rows if row[1]), None):
            raise errors.RequestError(f"line {bad[0]} of {path} cannot be read: {bad[1]}")
        yield _name_cells(names, [cells for _, _, cells in rows], path)
    elif kind == "parquet":
        yield from _read_parquet(path)
    elif kind == "excel":
        yield from map(_read_excel, _list_files(path))
    else:
        from ._mail import read_mails

        yield from read_mails(_list_files(path), ROWS_AT_ONCE // 16)


def _name_cells(names: list[str], rows: Iterable[Any], path: Path) -> list[Json]:
    names = [name or str(place) for place, name in enumerate(names, 1)]
    if len(set(names)) < len(names):
        raise ValueError(f"two columns of {path} have the same name; rename one")
    return [dict(zip(names, row, strict=True)) for row in rows]


def _read_parquet(path: Path) -> Iterator[Any]:
    pyarrow, parquet = _need("pyarrow", "parquet"), _need("pyarrow.parquet", "parquet")
    for file in _list_files(path):
        # A folder such as year=2026 holds a column that its files lack.
        folders = [part.split("=", 1) for part in file.relative_to(path).parts[:-1] if "=" in part]
        with parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as reader:
            batches = reader.iter_batches(ROWS_AT_ONCE) if reader.metadata.num_rows else [reader.read()]
            for table in map(pyarrow.table, batches):
                yield add_columns(table, [Column(name, 0, [cell] * len(table)) for name, cell in folders])


def _read_excel(path: Path) -> list[Json]:
    # Left to itself, pandas would read the id 007 as 7, and the country NA as missing.
    _need("openpyxl", "excel")
    book = _need("pandas", "excel").read_excel(path, None, header=None, dtype=object, na_filter=False)
    sheets = {name: sheet for name, sheet in book.items() if len(sheet)}
    if len(sheets) != 1:
        raise ValueError(f"{path} has the sheets {list(book)}; give pandas.read_excel(path, sheet_name=...)")
    rows = [[None if cell == "" else cell for cell in row] for row in sheets.popitem()[1].values.tolist()]
    header, *rest = rows[next(place for place, row in enumerate(rows) if any(row)) :]
    return _name_cells(list(map(read_cell, header)), rest, path)


# ---- Writing ----


def list_rows(frame: Any) -> list[Json]:
    return list(frame.to_pylist() if library_of(frame) else frame)


def write(path: Path, make_frames: Callable[[], Iterable[Any]]) -> None:
    """Writes Parquet or Excel. The file appears when it is whole, and replaces only an earlier output."""
    path, is_parquet = path.resolve(), format_of(path) == "parquet"
    if not is_parquet and path.suffix.lower() != ".xlsx":
        raise ValueError(f"{path} cannot be written; give a .csv, .tsv, .jsonl, .parquet or .xlsx file")
    _check_replaceable(path, is_parquet)
    with tempfile.TemporaryDirectory(prefix=".layac-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        (_write_parquet if is_parquet else _write_excel)(draft, make_frames())
        _check_replaceable(path, is_parquet)
        if path.exists():
            shutil.copymode(path, draft)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)


def _check_replaceable(path: Path, is_parquet: bool) -> None:
    """A person may have corrected a workbook, so none is replaced."""
    if not path.exists() or not path.stat().st_size:
        return
    about = _need("pyarrow.parquet", "parquet").read_metadata(path).metadata if is_parquet else None
    if (about or {}).get(b"made_by") != MARK.encode():
        raise FileExistsError(f"{path} exists, and may be the only copy; remove it, or give another output")


def as_arrow(frame: Any) -> Any:
    """Rows that are dicts have no types that would hold for a whole file, so their cells become text."""
    pyarrow = _need("pyarrow", "parquet")
    if library_of(frame):
        return frame
    texts = {
        name: [None if row.get(name) is None else str(row[name]) for row in frame] for name in names_of(frame)
    }
    return pyarrow.table({name: pyarrow.array(cells, "string") for name, cells in texts.items()})


def _write_parquet(path: Path, tables: Iterable[Any]) -> None:
    parquet, tables = _need("pyarrow.parquet", "parquet"), iter(tables)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        writer.add_key_value_metadata({"made_by": MARK})
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_excel(path: Path, frames: Iterable[Any]) -> None:
    openpyxl = _need("openpyxl", "excel")
    book, rows = openpyxl.Workbook(), [row for frame in frames for row in list_rows(frame)]
    names = names_of(rows)
    if len(rows) >= EXCEL_ROWS_MAX:
        raise ValueError(f"Excel cannot hold {len(rows)} rows; give a .parquet or .csv output")
    for line, values in enumerate([names, *([row.get(name) for name in names] for row in rows)], 1):
        for place, value in enumerate(values, 1):
            is_date = isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None)
            if is_missing(value):
                continue
            if is_date or isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15):
                book.active.cell(line, place, value)
                continue
            if (
                len(text := openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
                > EXCEL_CELL_MAX
            ):
                raise ValueError(f"row {line} has a text too long for Excel; give a .parquet or .csv output")
            book.active.cell(line, place, text).data_type = "s"  # Or a text such as =1+1 would be run.
    book.save(path)
