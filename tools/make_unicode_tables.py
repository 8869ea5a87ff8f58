"""Writes src/unicode/tables.c.

    pip install tokenizers==0.23.3 unicodedata2==16.0.0
    python tools/make_unicode_tables.py > src/unicode/tables.c

`tokenizers` classifies characters by Unicode 16 but normalizes by Unicode 9. Unicode never changes a
character's combining class or decomposition, so the older data is a subset of the newer: every value here
comes from Unicode 16, and `tokenizers` is asked only whether its normalizer knows the character.
Only case comes from the Python that runs this.
"""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import unicodedata2 as ucd  # type: ignore[import-not-found, unused-ignore]
from tokenizers import normalizers  # type: ignore[import-not-found, import-untyped, unused-ignore]

POINTS = 0x110000
JAMO_VOWELS = range(0x1161, 0x1176)
JAMO_TRAILS = range(0x11A8, 0x11C3)
SPACE_CONTROLS = "\t\n\v\f\r\x85"
JOINERS = "\u200c\u200d"
# Circled and squared Latin letters: the only symbols with the Alphabetic property.
ALPHABETIC_SYMBOLS = frozenset(
    [*range(0x24B6, 0x24EA), *range(0x1F130, 0x1F14A), *range(0x1F150, 0x1F16A), *range(0x1F170, 0x1F18A)]
)
COLUMNS = 110

nfc = normalizers.NFC().normalize_str
nfd = normalizers.NFD().normalize_str


class Properties(NamedTuple):
    """The members of ly_character, in order."""

    kind: str
    combining: int
    word: bool
    unstable: bool


def kind_of(character: str) -> str:
    category = ucd.category(character)
    if category[0] == "Z" or character in SPACE_CONTROLS:
        return "LY_KIND_SPACE"
    return {"L": "LY_KIND_LETTER", "N": "LY_KIND_NUMBER"}.get(category[0], "LY_KIND_OTHER")


def is_word(character: str) -> bool:
    category = ucd.category(character)
    return (
        category[0] in "LM"
        or category in ("Nd", "Nl", "Pc")
        or character in JOINERS
        or ord(character) in ALPHABETIC_SYMBOLS
    )


def combining_class(character: str) -> int:
    """0 for a mark that the normalizer takes for a starter, which keeps the marks around it apart."""
    value = int(ucd.combining(character))
    highest, lowest = "\u0345", "\u0334"
    return value if value and not nfd(highest + character + lowest).startswith(highest) else 0


def find_decompositions() -> dict[int, list[int]]:
    """One step of each canonical decomposition, Hangul aside."""
    found = {}
    for point in range(POINTS):
        fields = ucd.decomposition(chr(point))
        if fields and not fields.startswith("<") and nfd(chr(point)) != chr(point):
            found[point] = [int(field, 16) for field in fields.split()]
    return found


def describe_all(decompositions: dict[int, list[int]], composites: Sequence[int]) -> list[Properties]:
    never_kept = decompositions.keys() - set(composites)
    joins_backward = {decompositions[point][1] for point in composites} | {*JAMO_VOWELS, *JAMO_TRAILS}
    unstable = never_kept | joins_backward
    return [
        Properties(kind_of(chr(point)), combining_class(chr(point)), is_word(chr(point)), point in unstable)
        for point in range(POINTS)
    ]


def find_capitals() -> list[list[int]]:
    """Runs of capitals as first, last, step and the shift to their small letters."""
    runs: list[list[int]] = []
    for point in range(POINTS):
        shift = ord(chr(point).lower()[0]) - point
        if shift == 0:
            continue
        first, last, step, known = runs[-1] if runs else (0, 0, 0, 0)
        if shift == known and point - last in ((1, 2) if first == last else (step,)):
            runs[-1] = [first, point, point - last, shift]
        else:
            runs.append([point, point, 1, shift])
    return runs


def array(c_type: str, name: str, items: Sequence[str]) -> str:
    per_line = (COLUMNS - 3) // (max(map(len, items)) + 2)
    lines = ["    " + ", ".join(items[at : at + per_line]) + ",\n" for at in range(0, len(items), per_line)]
    return f"\nconst {c_type} ly_unicode_{name}[] = {{\n{''.join(lines)}}};\n"


def counted_array(c_type: str, noun: str, items: Sequence[str]) -> str:
    return array(c_type, noun + "s", items) + f"const size_t ly_unicode_{noun}_count = {len(items)};\n"


def main() -> None:
    if ucd.unidata_version != "16.0.0":
        sys.exit(f"this needs unicodedata2 16.0.0, not {ucd.unidata_version}")
    decompositions = find_decompositions()
    composites = sorted((p for p in decompositions if nfc(chr(p)) == chr(p)), key=decompositions.__getitem__)
    described = describe_all(decompositions, composites)
    records = {record: index for index, record in enumerate(sorted(set(described)))}
    starts = [point for point in range(POINTS) if point == 0 or described[point] != described[point - 1]]
    place = {point: index for index, point in enumerate(decompositions)}
    packed = [point << 42 | parts[0] << 21 | sum(parts[1:]) for point, parts in decompositions.items()]
    sys.stdout.write(
        "/* Written by tools/make_unicode_tables.py from the Unicode Character Database. Do not edit. */\n"
        '#include "unicode/tables.h"\n\n// clang-format off'
        + array(
            "ly_character",
            "records",
            [f"{{{r.kind}, {r.combining}, {r.word:d}, {r.unstable:d}}}" for r in records],
        )
        + array("uint8_t", "ascii", [str(records[record]) for record in described[:128]])
        + counted_array("uint32_t", "run", [f"0x{p << 8 | records[described[p]]:07X}" for p in starts])
        + counted_array("uint64_t", "decomposition", [f"0x{value:015X}" for value in packed])
        + counted_array("uint16_t", "composition", [str(place[point]) for point in composites])
        + counted_array(
            "ly_capitals", "capital", ["{{0x{:X}, 0x{:X}, {}, {}}}".format(*r) for r in find_capitals()]
        )
        + "// clang-format on\n"
    )


if __name__ == "__main__":
    main()
