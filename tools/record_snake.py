#!/usr/bin/env python3
"""Record a stretch of `layac snake` from a terminal, as an SVG that plays it at its real speed.

record_snake.py build/layac snake --model starter --seed 1 > docs/snake.svg
"""

import os
import pty
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from itertools import groupby

COLUMNS, ROWS, CELL_WIDTH, CELL_HEIGHT, MARGIN = 80, 20, 9, 18, 12
SKIP_SECONDS, SECONDS = 6, 6
HOME = b"\033[H"
STYLE = """
text { font: 15px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; white-space: pre }
svg { fill: #d1d7e0 } .page { fill: #0d1117 }
.s1 { fill: #fff; font-weight: 700 } .s2 { fill: #768390 } .s33 { fill: #e3b341 } .s36 { fill: #39c5cf }
"""
# Block characters are drawn as rectangles, which no font leaves gaps between. Each is this share of a cell.
BLOCKS = {chr(0x2590 - eighths): eighths / 8 for eighths in range(1, 9)}

Piece = tuple[int, int, str, str]  # Row, column, SGR code and text.


def record(command: list[str]) -> list[tuple[float, str]]:
    """Each frame, with the second at which it was drawn."""
    ours, theirs = pty.openpty()
    settings = {"TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": ""}
    frames: list[tuple[float, str]] = []
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, env=os.environ | settings) as game:
        os.close(theirs)
        pending, drawn_at = b"", 0.0
        while not frames or frames[-1][0] < frames[0][0] + SKIP_SECONDS + SECONDS:
            *whole, pending = (pending + os.read(ours, 1 << 16)).split(HOME)
            frames += [(drawn_at, frame.decode()) for frame in whole if drawn_at]
            drawn_at = time.monotonic() if whole else drawn_at
        game.terminate()
        os.close(ours)
    start = frames[0][0] + SKIP_SECONDS
    return [(at - start, frame) for at, frame in frames if 0 <= at - start < SECONDS]


def pieces(frame: str) -> Iterator[Piece]:
    """Plays a frame onto a screen, and gives its words, and its snake a segment at a time."""
    screen = [[("0", " ")] * COLUMNS for _ in range(ROWS)]
    row, column, style = 0, 0, "0"
    for numbers, verb, character in re.findall(r"\033\[([\d;?]*)([A-Za-z])|([^\r])", frame):
        if verb == "m":
            style = numbers
        elif verb == "H":
            row, column = (int(number) - 1 for number in numbers.split(";"))
        elif character == "\n":
            row, column = row + 1, 0
        elif character:
            screen[row][column] = (style, character)
            column += 1
    for row, cells in enumerate(screen):
        column = 0
        for style, run in groupby(cells, key=lambda cell: cell[0]):
            text = "".join(character for _, character in run)
            for word in re.finditer(r"██|[█-▏]|[^\s█-▏]+(?: [^\s█-▏]+)*", text):
                yield row, column + word.start(), style, word[0]
            column += len(text)


def element(piece: Piece, animation: str) -> str:
    row, column, style, text = piece
    x, y = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
    if text[0] in BLOCKS:
        size = f'width="{CELL_WIDTH * sum(BLOCKS[block] for block in text):g}" height="{CELL_HEIGHT - 1}"'
        return f'<rect class="s{style}" x="{x}" y="{y}" {size}>{animation}</rect>'
    place = f'x="{x}" y="{y + CELL_HEIGHT - 4}" textLength="{CELL_WIDTH * len(text)}"'
    return f'<text class="s{style}" {place}>{escape(text)}{animation}</text>'


def animate(shown: set[int], times: list[float]) -> str:
    """Shows an element during the frames in `shown`."""
    changes = [i for i in range(len(times)) if i == 0 or (i in shown) != (i - 1 in shown)]
    if len(changes) == 1:
        return ""
    values = ";".join("1" if i in shown else "0" for i in changes)
    moments = ";".join(f"{(times[i] - times[0]) / SECONDS:.3g}" for i in changes)
    timing = f'dur="{SECONDS}s" repeatCount="indefinite" calcMode="discrete"'
    return f'<animate attributeName="opacity" values="{values}" keyTimes="{moments}" {timing}/>'


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    frames = record(sys.argv[1:])
    shown = defaultdict(set)
    for i, (_, frame) in enumerate(frames):
        for piece in pieces(frame):
            shown[piece].add(i)
    width, height = 2 * MARGIN + COLUMNS * CELL_WIDTH, 2 * MARGIN + ROWS * CELL_HEIGHT
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}">')
    print(f'<style>{STYLE}</style>\n<rect class="page" width="100%" height="100%" rx="8"/>')
    for piece, indices in shown.items():
        drawn = element(piece, animate(indices, [at for at, _ in frames]))
        # A viewer that does not animate shows the first frame.
        print(drawn if 0 in indices else drawn.replace(" ", ' opacity="0" ', 1))
    print("</svg>")


if __name__ == "__main__":
    main()
