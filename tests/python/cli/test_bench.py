"""`layac bench` and the scripts of bench/. No test here asserts a speed."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from conftest import ROOT

QUESTIONS = {"a": {"type": "noul", "instructions": "Is it?"}, "b": {"type": "noul", "instructions": "Or?"}}
WORK = {"name": "pair", "states": ["One text.", "Another, longer text."], "questions": QUESTIONS}


def bench(layac, tiny, *flags, **options):
    return layac("bench", tiny, "--device", "cpu", "--precision", "f32", *flags, **options)


def test_a_line_counts_what_predict_reads_and_its_figures_agree(layac, tiny):
    line = json.loads(
        bench(layac, tiny, "--workloads", "-", "--json", "--runs", 7, stdin=json.dumps(WORK)).stdout
    )
    request = json.dumps({"states": WORK["states"], "questions": QUESTIONS})
    response = layac("predict", "-m", tiny, "--precision", "f32", "--requests", "-", stdin=request).stdout
    assert line["tokens"] == json.loads(response)["total_usage"]["input_tokens"]
    assert (line["workload"], line["questions"], line["runs"], line["precision"]) == ("pair", 4, 7, "f32")
    assert 0 < line["min_ms"] <= line["median_ms"] <= line["p95_ms"] <= line["p99_ms"]
    assert line["questions_per_second"] == pytest.approx(4000 / line["median_ms"], rel=0.01)
    assert min(line["cold_ms"], line["open_ms"], line["peak_memory_mib"], line["peak_gops"]) > 0


def test_the_built_in_workloads_are_those_of_the_file(layac, tiny):
    rows = bench(layac, tiny, "--runs", 1).stdout.splitlines()[-5:]
    lines = (ROOT / "bench/workloads.jsonl").read_text().splitlines()
    assert [row.split()[0] for row in rows] == [json.loads(line)["name"] for line in lines]


@pytest.mark.parametrize(
    ("text", "flags", "status", "message"),
    [
        ("", [], 4, "has no workload"),
        ('\n{"state": "x"}', [], 4, 'line 2: a workload is a request with a "name"'),
        ("[1", [], 4, "line 1"),
        ('{"name": "bare"}', [], 4, 'workload "bare"'),
        (json.dumps(WORK), ["--only", "other"], 2, 'is named "other"'),
    ],
)
def test_bad_workloads_are_named(layac, tiny, text, flags, status, message):
    assert message in bench(layac, tiny, "--workloads", "-", *flags, stdin=text, status=status).stderr


def test_the_chart_shows_the_closest_peer_and_upstream(tmp_path):
    duel = {"workload": "one", "tokens": 92, "layac_ms": 10.0}
    times = {"torch-f32": 80.0, "ort-int8": 25.0, "ort-f32": 40.0}
    results = {
        "setup": {"model": "<m>", "precision": "int8", "processor": "p", "kernels": "k", "threads": 2},
        "speed": [duel | {"peer": peer, "peer_ms": ms, "ratio": ms / 10} for peer, ms in times.items()],
    }
    (tmp_path / "results.json").write_text(json.dumps(results))
    chart = subprocess.check_output([sys.executable, ROOT / "bench/chart.py", tmp_path / "results.json"])
    shapes = list(ElementTree.fromstring(chart))
    widths = [float(shape.get("width")) for shape in shapes if shape.get("class") in ("ours", "peer")]
    assert [width / widths[0] for width in widths] == pytest.approx([1, 10 / 25, 10 / 80])
    assert "10.0 ms, 2.5× as fast" in [shape.text for shape in shapes]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems link libcurl at no cost")
def test_the_command_starts_without_libcurl(layac):
    needed = subprocess.check_output(["objdump", "-p", layac.path], text=True)
    assert "libc.so" in needed and "libcurl" not in needed and "libmicrohttpd" not in needed


@pytest.mark.skipif(sys.platform != "linux", reason="needs a linker with --wrap")
def test_the_model_of_many_cores_accounts_for_all_of_a_call(driver, tiny):
    request = json.dumps({"states": WORK["states"], "questions": QUESTIONS})
    rows = [
        line.replace("%", "").split()
        for line in driver("model_cores")(tiny, stdin=request).stdout.splitlines()
    ]
    assert [row[0] for row in rows[1:]] == ["1", "8", "16", "64"]
    assert rows[1][2:6] == ["100.0", "0.0", "0.0", "0.0"]
    assert all(float(row[4]) > 0 and float(row[5]) > 0 for row in rows[2:])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a linker with --wrap")
def test_every_feature_is_timed_through_its_interfaces(starter):
    command = [sys.executable, ROOT / "bench/features.py", "--model", starter, "--rows", "40", "--turns", "1"]
    rows = [line.split() for line in subprocess.check_output(command, text=True).splitlines()[1:-1]]
    counts = dict.fromkeys(("plain", "long", "options", "schema", "routing", "taught"), 5)
    counts |= {"embedding": 4, "teaching": 3, "evaluating": 3, "fallback": 3}
    assert {row[0]: len(row) - 3 for row in rows if row[1] == "large"} == counts
    assert all(float(cell) > 0 for row in rows for cell in row[2:])
