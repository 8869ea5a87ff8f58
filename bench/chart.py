#!/usr/bin/env python3
"""Draw the README's chart from the figures that compare.py saved.

    chart.py RESULTS.json > CHART.svg

For each workload it shows the speed of layac, of the fastest peer and of upstream, as shares of the fastest.
"""

import json
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

Json = dict[str, Any]

UPSTREAM = "torch-f32"
PEERS = {
    UPSTREAM: "upstream (PyTorch)",
    "torch-bf16": "PyTorch bf16",
    "ort-f32": "ONNX Runtime f32",
    "ort-int8": "ONNX Runtime int8",
    "openvino-f32": "OpenVINO f32",
    "openvino-bf16": "OpenVINO bf16",
    "openvino-int8": "OpenVINO int8",
}
WIDTH, NAMES_END, BAR_MAX, ROW, GAP, TOP = 760, 250, 320, 20, 14, 62
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.strong { font-weight: 600 } .quiet { fill: #59636e }
.page { fill: #fff } .ours { fill: #0969da } .peer { fill: #afb8c1 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .quiet { fill: #9198a1 }
  .page { fill: #0d1117 } .ours { fill: #4493f8 } .peer { fill: #545d68 }
}
"""


def text(x: float, y: int, words: str, style: str = "", anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y + 13}" class="{style}" text-anchor="{anchor}">{escape(words)}</text>'


def milliseconds(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.1f} ms"


def bars(duels: list[Json]) -> list[tuple[str, float, str]]:
    """Name, time and label. layac's time is from its turns with the peer that came closest to it."""
    closest = min(duels, key=lambda duel: duel["ratio"])
    shown = [closest, *(duel for duel in duels if duel["peer"] == UPSTREAM and duel is not closest)]
    lead = f"{milliseconds(closest['layac_ms'])}, {closest['ratio']:.1f}× as fast"
    peers = [(PEERS[duel["peer"]], duel["peer_ms"], milliseconds(duel["peer_ms"])) for duel in shown]
    return [("layac", closest["layac_ms"], lead), *peers]


def group(duels: list[Json], top: int) -> Iterator[str]:
    yield text(12, top, duels[0]["workload"], "strong")
    yield text(12, top + ROW, f"{duels[0]['tokens']:,} tokens", "quiet")
    rows = bars(duels)
    for index, (name, time_ms, label) in enumerate(rows):
        y, length = top + index * ROW, BAR_MAX * min(row[1] for row in rows) / time_ms
        fill, style = ("ours", "strong") if index == 0 else ("peer", "quiet")
        yield text(NAMES_END - 8, y, name, style, "end")
        yield f'<rect x="{NAMES_END}" y="{y}" width="{length:.1f}" height="{ROW - 4}" rx="2" class="{fill}"/>'
        yield text(NAMES_END + length + 8, y, label, style)


def draw(results: Json) -> str:
    setup = results["setup"]
    title = "Speed of a whole call against the fastest peer: longer is faster"
    machine = "{model} model, {precision}, {processor} ({kernels}), threads: {threads}".format(**setup)
    shapes, top = [text(12, 10, title, "strong"), text(12, 30, machine, "quiet")], TOP
    for name in dict.fromkeys(duel["workload"] for duel in results["speed"]):
        duels = [duel for duel in results["speed"] if duel["workload"] == name]
        shapes += group(duels, top)
        top += len(bars(duels)) * ROW + GAP
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top}" width="{WIDTH}" role="img">'
    )
    page = f'<rect width="{WIDTH}" height="{top}" class="page"/>'
    return "\n".join(
        [opening, f"<title>{title}</title>", f"<style>{STYLE}</style>", page, *shapes, "</svg>\n"]
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(draw(json.loads(Path(sys.argv[1]).read_text())), end="")
