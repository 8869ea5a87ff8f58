"""The cache of packed weights makes a start quick, and nothing that happens to it changes an answer."""

import json
import os
import resource
import shutil
import subprocess

import pytest

from engine import (
    CHOICE,
    EXACT,
    ON_CPU,
    REQUEST,
    change_config,
    logits,
    model_info,
    read_tensors,
    send,
    write_tensors,
)


@pytest.fixture
def model(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LAYAC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def expected(layac, tiny):
    return uncached(layac, tiny)


def uncached(layac, model):
    return logits(layac, model, env={"LAYAC_CACHE": ""})


def info(layac, model, **options):
    return model_info(layac, model, *EXACT, **options)[0]


def test_it_is_saved_once_for_its_owner_alone(layac, model, cache, expected):
    assert [info(layac, model)["cache"] for _ in range(2)] == ["saved", "found"]
    assert logits(layac, model) == expected
    assert (cache / "packed").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("variables", "folder"),
    [({"XDG_CACHE_HOME": "{}/xdg"}, "xdg/layac"), ({"XDG_CACHE_HOME": "relative"}, ".cache/layac")],
)
def test_its_usual_place(layac, tiny, tmp_path, variables, folder):
    env = {name: value.format(tmp_path) for name, value in variables.items()}
    info(layac, tiny, env=env | {"HOME": tmp_path, "LAYAC_CACHE": None}, cwd=tmp_path)
    assert list((tmp_path / folder).rglob("*.entry"))


def test_weights_that_change_with_the_same_size_and_date(layac, model, cache, expected):
    tensors, name = read_tensors(model), "encoder.layers.1.attn.Wo.weight"
    write_tensors(model, tensors)
    assert logits(layac, model) == expected
    before = (model / "model.safetensors").stat()
    write_tensors(model, tensors | {name: tensors[name.replace("1", "2")]})
    os.utime(model / "model.safetensors", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert logits(layac, model) == uncached(layac, model) != expected


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("encoder/config.json", {"num_attention_heads": 2}),
        ("rl_agent_config.json", {"option_layout": "parallel"}),
        ("tokenizer/tokenizer.json", {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True}}),
    ],
)
def test_a_file_that_changes(layac, model, cache, expected, name, changes):
    assert logits(layac, model) == expected
    change_config(model / name, changes)
    assert logits(layac, model) == uncached(layac, model) != expected


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:1000] + bytes([data[1000] ^ 1]) + data[1001:],
        lambda data: bytes(len(data)),
        lambda _: b"",
    ],
    ids=["cut", "one bit", "zeroed", "empty"],
)
def test_damage_is_repaired(layac, model, cache, expected, damage):
    info(layac, model)
    entries = {path: path.read_bytes() for path in cache.rglob("*.entry")}
    assert entries
    for path, data in entries.items():
        path.write_bytes(damage(data))
    assert logits(layac, model) == expected
    assert {path: path.read_bytes() for path in entries} == entries


def test_a_folder_that_cannot_be_written(layac, model, cache, expected):
    cache.write_text("A file is in the way. Unlike a permission, that stops root too.")
    about = info(layac, model)
    assert about["cache"] == "unsaved"
    assert str(cache) in about["cache_note"]
    assert logits(layac, model) == expected


def test_a_full_disk_leaves_no_part_of_an_entry(layac, model, cache):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    command = [layac.path, "info", model, "--json", *map(str, EXACT)]
    about = json.loads(subprocess.run(command, preexec_fn=limit, capture_output=True, check=True).stdout)
    assert "too little room" in about["model"]["cache_note"]
    assert not list(cache.rglob("*.partial"))
    assert info(layac, model)["cache"] == "saved"


def test_processes_that_start_together_pack_once(layac, model, cache, expected):
    command = [layac.path, "info", model, "--json", *map(str, EXACT)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    outcomes = sorted(json.loads(process.communicate()[0])["model"]["cache"] for process in processes)
    assert outcomes == ["found", "found", "saved"]
    assert logits(layac, model) == expected


def test_leftovers_are_swept_and_other_files_are_not(layac, tiny, model, cache):
    info(layac, model)
    leftovers = list(cache.rglob("*.entry"))
    leftovers.append(shutil.copy(leftovers[0], leftovers[0].with_suffix(".partial")))
    (cache / "packed/notes.entry").touch()
    shutil.rmtree(model)
    info(layac, tiny)
    assert not any(path.exists() for path in leftovers)
    assert (cache / "packed/notes.entry").exists()


def test_the_vectors_of_options_are_kept_and_change_no_answer(layac, tiny, tiny_embedder, cache):
    def ask(labels, precision, **options):
        request = REQUEST | {
            "questions": {"q": CHOICE | {"criteria": labels}},
            "many_options": {"method": "shortlist", "k": 2},
        }
        flags = (*ON_CPU, "--precision", precision, "--embedder", tiny_embedder)
        return send(layac, tiny, request, flags=flags, **options).responses

    def kept():
        return sorted((path.stat().st_ctime_ns, path.read_bytes()) for path in cache.rglob("*outputs*.entry"))

    for labels, precision in [("abcde", "f32"), ("abcde", "int8"), ("abcdf", "int8")]:
        before, fresh = kept(), ask(list(labels), precision, env={"LAYAC_CACHE": ""})
        assert ask(list(labels), precision) == fresh
        saved = kept()
        assert ask(list(labels), precision) == fresh
        assert before != saved == kept()
