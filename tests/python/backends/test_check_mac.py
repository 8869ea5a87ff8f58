"""What runs only on a Mac, with mocks in place of powermetrics and sysctl."""

import itertools
import sys
from pathlib import Path

import pytest

import check_mac
from conftest import ROOT, Program

SAMPLES = "CPU Power: 9 mW\n" + "".join(f"Combined Power (CPU + GPU + ANE): {n} mW\n" for n in (1000, 3000))


def test_energy_is_mean_power_times_the_time_of_a_call(monkeypatch):
    calls, clock = [], itertools.count(step=5)
    monkeypatch.setattr(check_mac, "time", type("Clock", (), {"perf_counter": lambda: next(clock)}))
    energy = check_mac.joules(lambda: calls.append(1), [sys.executable, "-c", f"print({SAMPLES!r})"])
    assert energy == pytest.approx(2 * 5 / len(calls))


def test_a_meter_that_may_not_run_gives_no_figure(tmp_path):
    assert check_mac.joules(lambda: None, [sys.executable, "-c", "exit('a password is required')"]) is None
    assert check_mac.joules(lambda: None, [tmp_path / "missing"]) is None


SYSCTL = """
#include <stdlib.h>
#include <string.h>
static int sysctlbyname(const char *name, void *value, size_t *bytes, void *new, size_t new_bytes) {
    const char *text = getenv(name);
    if (text && strstr(name, ".name")) strncpy(value, text, *bytes);
    else if (text) *(int *)value = atoi(text);
    return text ? 0 : -1;
}
"""


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        pytest.param({"Performance": 8, "Efficiency": 2}, 8, id="M1 Pro"),
        pytest.param({"Super": 4, "Efficiency": 6}, 4, id="M5"),
        pytest.param({"Super": 6, "Performance": 12}, 18, id="M5 Pro"),
        pytest.param({}, 3, id="no levels"),
    ],
)
def test_all_fast_cores_are_counted(tmp_path, levels, expected):
    """The Mac's code is compiled here, over a sysctl that reads the environment."""
    (tmp_path / "sys").mkdir()
    (tmp_path / "sys/sysctl.h").write_text(SYSCTL)
    source = '#include <stddef.h>\n#define __APPLE__ 1\n#include "base/processor.c"\n'
    source += "int main(void) { return ly_processor_get()->cores; }"
    flags = ("-w", "-pthread", "-I", tmp_path, "-I", ROOT / "src", "-I", ROOT / "include")
    Program(Path("cc"))(*flags, "-xc", "-", "-o", tmp_path / "cores", stdin=source)
    env = {"hw.physicalcpu": 3, "hw.nperflevels": len(levels)}
    for level, (name, count) in enumerate(levels.items()):
        env |= {f"hw.perflevel{level}.name": name, f"hw.perflevel{level}.physicalcpu": count}
    Program(tmp_path / "cores")(env=env, status=expected)
