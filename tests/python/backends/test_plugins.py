"""The example plug-in, built and used as docs/plugins.md says."""

import json

import pytest

from conformance import copy_as_parallel
from engine import EXACT, FAILED, PLUGIN_SOURCE, USAGE, compile_plugin, logits


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return compile_plugin(tmp_path_factory.mktemp("plugin"))


@pytest.mark.parametrize("parallel", [False, True])
def test_the_example_is_right(layac, tiny, plugin, tmp_path, parallel):
    model = copy_as_parallel(tiny, tmp_path / "parallel") if parallel else tiny
    flags = (*EXACT, "--plugin", plugin)
    result = json.loads(layac("check", "-m", model, *flags, "--json").stdout)
    assert result["passed"]
    # Global, windowed, and the head's, whose heads are wider than the encoder's.
    shapes = ["encoder.layers.0.attention", "encoder.layers.1.attention", "head.layers.0.attention"]
    assert [check["name"] for check in result["checks"]] == shapes
    plain, custom = logits(layac, model), logits(layac, model, flags=flags)
    assert custom != plain
    assert custom == pytest.approx(plain, abs=1e-3)


def test_info_names_it(layac, tiny, plugin):
    run = layac("info", tiny, *EXACT, "--plugin", plugin.name, "--json", cwd=plugin.parent)
    assert '"custom_kernels": ["plain-attention"]' in run.stdout


def test_a_window_that_is_off_by_one_fails(layac, tiny, tmp_path):
    wrong = compile_plugin(tmp_path, PLUGIN_SOURCE.replace(") > step->window", ") >= step->window"))
    lines = layac("check", "-m", tiny, *EXACT, "--plugin", wrong, status=1).stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["ok", "encoder.layers.0.attention"],
        ["FAIL", "encoder.layers.1.attention"],
    ]


def test_what_is_no_plugin(layac, tiny, tmp_path):
    empty = compile_plugin(tmp_path, "int nothing;")
    assert "does not define layac_plugin_init" in layac("check", "--plugin", empty, status=USAGE).stderr
    assert "missing.so" in layac("check", "--plugin", tmp_path / "missing.so", status=FAILED).stderr
    assert "no custom kernel" in layac("check", "-m", tiny, *EXACT, status=USAGE).stderr
