"""CSV for tests, as Python writes and reads it."""

import csv
import io


def as_csv(rows, **dialect):
    text = io.StringIO(newline="")
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def records(text, **dialect):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline=""), **dialect))


def save_csv(path, rows, encoding="utf-8", **dialect):
    """The rows are dicts, and the first one's keys are the header."""
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path):
    return records(path.read_bytes().decode())
