"""Mail as rows: .eml files and mailboxes."""

from __future__ import annotations

import email
import email.policy
import mailbox
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from html.parser import HTMLParser
from itertools import islice
from pathlib import Path
from typing import Any

from . import errors
from ._codec import Json

_HEADERS = ("date", "from", "to", "subject")


class _PageText(HTMLParser):
    """What a reader sees of a mail that has only HTML."""

    def __init__(self, page: str) -> None:
        super().__init__()
        self._parts: list[str] = []
        self._is_hidden = False
        self.feed(page)
        self.close()
        self.text = re.sub(r"\n{3,}", "\n\n", re.sub(r" *\n *", "\n", "".join(self._parts)))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._is_hidden = tag in ("script", "style", "title")
        if tag in ("br", "p", "div", "tr", "li", "blockquote", "h1", "h2", "h3", "td"):
            self._parts.append(" " if tag == "td" else "\n")

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden = False
        if tag in ("p", "div", "blockquote", "h1", "h2", "h3"):
            self._parts.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self._parts.append(re.sub(r"\s+", " ", data))


def _read_body(message: Any) -> str:
    """The plain text, unless only the HTML says anything. Attachments are not read."""
    for kind in ("plain", "html"):
        if part := message.get_body((kind,)):
            data, charset = part.get_payload(decode=True) or b"", part.get_content_charset("utf-8")
            try:
                text = data.decode("utf-8" if charset == "us-ascii" else charset, "replace")
            except LookupError:  # As for "unknown-8bit".
                text = data.decode(errors="replace")
            if text := (text if kind == "plain" else _PageText(text).text).replace("\r\n", "\n").strip():
                return str(text)
    return ""


def _read_header(message: Any, name: str) -> str:
    try:
        value = str(message.get(name, ""))
    except (ValueError, IndexError, AttributeError, TypeError):  # The parser of addresses fails on some spam.
        value = next(raw for key, raw in message.raw_items() if key.lower() == name)
    return value.encode(errors="surrogateescape").decode(errors="replace")


def _read_file(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.suffix.lower() == ".eml":
        yield str(path), path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        return
    with closing(mailbox.mbox(path, create=False)) as box:
        if path.stat().st_size and not len(box):
            raise errors.RequestError(f'{path} is no mbox: no line of it starts with "From "')
        for key in box.iterkeys():
            yield f"{path}#{int(key) + 1}", re.sub(rb"(?m)^>(>*From )", rb"\1", box.get_bytes(key))


def read_mails(files: Iterable[Path], rows_at_once: int) -> Iterator[list[Json]]:
    def read_row(source: str, data: bytes) -> Json:
        message = email.message_from_bytes(data, policy=email.policy.default)
        headers = {name: _read_header(message, name) for name in _HEADERS}
        return {"path": source, **headers, "body": _read_body(message)}

    rows = (read_row(*mail) for file in files for mail in _read_file(file))
    yield list(islice(rows, rows_at_once))
    yield from iter(lambda: list(islice(rows, rows_at_once)), [])
