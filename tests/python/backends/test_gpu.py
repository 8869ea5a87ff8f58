"""The CUDA back end. Without a GPU, its checks are skipped, and what its absence must do is tested."""

import ctypes
import json
import subprocess

import pytest

from check_gpu import CHECKS, Checks
from gpu_library import Library

HIDDEN = {"CUDA_VISIBLE_DEVICES": "-1"}


@pytest.fixture
def module(build_dir):
    path = build_dir / "liblayac-cuda.so"
    if not path.exists():
        pytest.skip("the CUDA module was not built")
    return path


@pytest.mark.slow
@pytest.mark.parametrize("name", CHECKS)
def test_on_the_gpu(name, module, tmp_path):
    library = Library(module.parent)
    if not (gpu := library.gpu())["available"]:
        pytest.skip(f"no GPU: {gpu['reason']}")
    assert list(CHECKS[name](Checks(library, tmp_path)))


def test_the_module_loads_without_cuda_libraries_and_exports_one_function(module):
    assert ctypes.CDLL(str(module)).layac_backend_module
    listing = subprocess.run(
        ["nm", "-D", "--defined-only", module], check=True, capture_output=True, text=True
    )
    assert [line.split()[-1] for line in listing.stdout.splitlines()] == ["layac_backend_module"]
    needed = subprocess.run(["ldd", module], check=True, capture_output=True, text=True).stdout
    assert "libcu" not in needed


def test_without_a_gpu_cuda_is_an_error_and_auto_says_why(layac, tiny):
    ask = ["predict", "Hi", "--noul", "A greeting?", "--model", tiny, "--precision", "f32", "--json"]
    refused = layac(*ask, "--device", "cuda", env=HIDDEN, status=None)
    assert refused.returncode != 0
    assert "cannot use the device cuda" in refused.stderr
    assert json.loads(layac(*ask, env=HIDDEN).stdout)["answers"]
    gpu = json.loads(layac("info", "--json", env=HIDDEN).stdout)["system"]["devices"]["cuda"]
    assert not gpu["available"]
    assert gpu["reason"] in refused.stderr
