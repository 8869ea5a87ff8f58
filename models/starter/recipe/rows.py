"""Cases as rows of tokens. Training builds its own, and a test compares them with layac's."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tokenizers import Tokenizer

from .tasks import Case, Json

TYPES = ["choice", "score", "noul"]
MAX_LEN, HEAD_MAX_LEN, OPTION_MAX_LEN = 512, 192, 48
NOUL_MEANINGS = {"false": "no, the statement does not hold", "true": "yes, the statement holds"}


@dataclass
class Row:
    ids: list[int]
    markers: list[int]
    type: int
    target: list[float]


def option_texts(question: Json) -> list[str]:
    criteria = question.get("criteria", NOUL_MEANINGS)
    if question["type"] == "noul":
        return [f"{question.get('labels', {}).get(key, key)}: {criteria[key]}" for key in NOUL_MEANINGS]
    if question["type"] == "score":
        return [f"level {i}: {level}" for i, level in enumerate(criteria)]
    if isinstance(criteria, dict):
        return [f"{label}: {meaning}" if meaning else label for label, meaning in criteria.items()]
    return list(criteria)


class RowMaker:
    def __init__(self, tokenizer: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(tokenizer))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        vocabulary: dict[str, int] = self.tokenizer.get_vocab()
        self.cls, self.sep, self.mask = vocabulary["[CLS]"], vocabulary["[SEP]"], vocabulary["[MASK]"]
        self.encode = lru_cache(1 << 18)(self._encode)

    def _encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text.replace("[MASK]", " "), add_special_tokens=False).ids)

    def row(self, case: Case) -> Row | None:
        """None if the state does not fit, since the words that decide the answer might be cut."""
        question = case.question
        spans = [[self.mask, *self.encode(" " + text)[:OPTION_MAX_LEN]] for text in option_texts(question)]
        if HEAD_MAX_LEN - sum(map(len, spans)) < 16:
            spans = [span[: max(4, (HEAD_MAX_LEN - 16) // len(spans))] for span in spans]
        ask = self.encode(f"{question['type']} question: {question['instructions']}")
        ids, markers = [self.cls, *ask[: max(8, HEAD_MAX_LEN - sum(map(len, spans)))], self.sep], []
        for span in spans:
            markers.append(len(ids))
            ids += span
        state = case.state if isinstance(case.state, str) else json.dumps(case.state, ensure_ascii=False)
        ids += [self.sep, *self.encode(state), self.sep]
        return Row(ids, markers, TYPES.index(question["type"]), case.target) if len(ids) <= MAX_LEN else None

    def rows(self, cases: list[Case]) -> list[Row]:
        return [row for row in map(self.row, cases) if row]


def batches(rows: list[Row], tokens: int) -> Iterator[list[Row]]:
    """Rows of like length, at most `tokens` a batch with their padding."""
    batch: list[Row] = []
    for row in sorted(rows, key=lambda row: len(row.ids)):
        if batch and (len(batch) + 1) * len(row.ids) > tokens:
            yield batch
            batch = []
        batch.append(row)
    yield batch
