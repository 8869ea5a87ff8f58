"""The manual's examples run as they are written. `make check-docs` runs the tests marked `manual`."""

import os
import re
import shlex
import shutil
import socket
import ssl
import subprocess
from functools import cache
from http.client import HTTPSConnection
from itertools import groupby
from pathlib import Path

import pytest

from conftest import BUILD, ROOT, Program, wait_until
from manual import FENCE, PAGES, Reader, blocks, help_texts, shape, to_show
from serving import GOOD, MockService

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
# tools/check_newcomer.sh runs the first block of the README, and then this file.
FIRST_COMMANDS = blocks(ROOT / "README.md")[0]
OTHERS_FLAGS = {"--static", "--flag"}  # One of pkg-config, and a placeholder.


# ---- Running -------------------------------------------------------------------------------------


def follow_commands(reader, page, block):
    transcript = []
    for command in block.commands():
        output = reader.shell(command)
        if command.shown is not None:
            real = to_show(output, command.shown)
            transcript += [f"$ {command.text}", *real]
            assert os.environ.get("REFRESH") or shape(real) == shape(command.shown), command.text
    if transcript and os.environ.get("REFRESH"):
        page.write_text(page.read_text().replace(block.text, "\n".join(transcript) + "\n", 1))


@pytest.mark.slow
@pytest.mark.manual
@pytest.mark.usefixtures("starter")
@each_page
def test_the_page_runs(page, tmp_path):
    runnable = [block for block in blocks(page) if not block.reason and block != FIRST_COMMANDS]
    python = [block for block in runnable if block.language == "python"]
    with MockService() as chat, Reader(tmp_path, chat.url) as reader:
        for block in runnable:
            follow_commands(reader, page, block)
            if block.language == "c":
                reader.c(block.text)
            elif block.language == "json":
                reader.json(block.text)
            elif python and block is python[-1]:
                reader.python("\n".join(each.text for each in python))


def program(name):
    """Installing these starts a service, so only the clean root does it."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return Program(Path(path)) if path else pytest.skip(f"{name} is not installed")


@pytest.mark.slow
@pytest.mark.manual
def test_systemd_accepts_the_unit(tmp_path):
    unit = (ROOT / "deploy/layac.service").read_text()
    (tmp_path / "layac.service").write_text(unit.replace("/usr/local/bin/layac", str(BUILD / "layac")))
    assert "layac.service" not in program("systemd-analyze")("verify", tmp_path / "layac.service").stderr


def nginx_settings(folder, port, replicas):
    (text,) = [block.text for block in blocks(ROOT / "docs/deploy.md") if block.language == "nginx"]
    ports = iter(replicas)
    text = re.sub(r"server \S+:8000", lambda _: f"server 127.0.0.1:{next(ports)}", text)
    text = text.replace("listen 443", f"listen 127.0.0.1:{port}").replace("/etc/ssl", str(folder))
    assert set(re.findall(r"(?:listen|server) ([^\s:{]+)", text)) == {"127.0.0.1"}
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    process = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
    return f"{process} http {{ access_log off; {folders} {text} }}"


@pytest.mark.slow
@pytest.mark.manual
def test_nginx_passes_requests_to_the_replica_that_is_up(serve, tmp_path):
    nginx, certificate = program("nginx"), tmp_path / "layac.pem"
    subject = ["-subj", "/CN=layac", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", tmp_path / "layac.key", "-out", certificate]
    program("openssl")("req", "-x509", "-newkey", "ed25519", "-nodes", *subject, *files)
    trust = ssl.create_default_context(cafile=certificate)
    with serve(env={"LAYA_API_KEY": "secret"}) as replica, socket.socket() as down, socket.socket() as door:
        down.bind(("127.0.0.1", 0))
        # Bound, but not listening: the port is ours, and nginx may bind it too.
        door.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        door.bind(("127.0.0.1", 0))
        port = door.getsockname()[1]
        settings = tmp_path / "nginx.conf"
        settings.write_text(nginx_settings(tmp_path, port, [down.getsockname()[1], replica.port]))
        proxy = subprocess.Popen([nginx.path, "-e", "stderr", "-c", settings])
        try:
            wait_until(lambda: proxy.poll() is not None or (tmp_path / "pid").exists())
            connection = HTTPSConnection("127.0.0.1", port, context=trust)
            for _ in range(3):
                assert (
                    replica.post(GOOD, connection=connection).json["answers"] == replica.ask(GOOD)["answers"]
                )
            assert replica.post(b"", "/admin/reload", connection=connection).status == 404
            connection.close()
        finally:
            proxy.terminate()
            proxy.wait()


# ---- Reading -------------------------------------------------------------------------------------


def flags_of(words):
    """The flags of the program that `words` start with, or None if it is not one of ours."""
    program, *rest = words
    if program.split("/")[-1] == "layac" and rest and re.fullmatch("[a-z]+", rest[0]):
        assert rest[0] in help_texts(), f"layac has no command {rest[0]}"
        listed = re.findall(r"^  (?:(-\w), )?(--[\w-]+)", help_texts()[rest[0]], re.MULTILINE)
        return {"--help", *(flag for pair in listed for flag in pair)}
    script = "python/layac/coreml/__main__.py" if program == "layac.coreml" else program
    if re.fullmatch(r"(bench|tools|python|models)/\S+\.py", script):
        source = (ROOT / script).read_text()
        passed_on = flags_of(["layac", "predict"]) if "parse_known_args" in source else ()
        return {"--help", *passed_on, *re.findall(r'"(--?[a-z][\w-]*)"', source)}
    return None


@cache
def all_flags():
    scripts = [["layac.coreml"], *([str(it.relative_to(ROOT))] for it in ROOT.glob("*/*.py"))]
    commands = [["layac", command] for command in help_texts()]
    return {flag for words in (*commands, *scripts) for flag in flags_of(words) or ()}


def check_command(text):
    line = shlex.split(text.replace("\\\n", ""), comments=True)
    for words in (list(part) for _, part in groupby(line, lambda word: word in ("|", "&&"))):
        if words[:1] == ["make"]:
            for target in (word for word in words[1:] if re.fullmatch(r"[a-z][a-z-]*", word)):
                assert f"\n{target}:" in (ROOT / "Makefile").read_text(), f"no target {target}: {text}"
        for start in range(len(words)):
            if (known := flags_of(words[start:])) is not None:
                used = {word.split("=")[0] for word in words[start:] if re.match("--?[a-z]", word)}
                assert used <= known, f"no flag {used - known}: {text}"
                break


def prose(page):
    return FENCE.sub("", page.read_text())


@each_page
def test_commands_and_flags_exist(page):
    for block in blocks(page):
        assert block.language in ("", "sh", "console", "python", "c", "json", "nginx", "diff"), block
        for command in block.commands():
            check_command(command.text)
    for code in re.findall(r"`([^`]+)`", prose(page)):
        if re.match(r"layac (?!taught 1)|make |(bench|tools)/\S+\.py", code):
            check_command(code)
        elif flag := re.match(r"--[a-z][\w-]*", code):
            assert flag[0] in all_flags() | OTHERS_FLAGS, code


@each_page
def test_python_that_is_not_run_names_what_exists(page):
    package = "".join(map(Path.read_text, ROOT.glob("python/layac/**/*.py")))
    for block in blocks(page):
        if block.language == "python" and block.reason:
            compile(block.text, page, "exec")
            for function in re.findall(r"layac\.(?:\w+\.)*(\w+)\(", block.text):
                assert f"def {function}(" in package
            for keyword in re.findall(r", (\w+)=", block.text):
                assert re.search(rf"\b{keyword}: ", package), keyword


def test_the_examples_of_help_have_real_flags():
    for text in help_texts().values():
        for line in text.split("\nExample")[1].split("\n\n")[0].replace("\\\n", "").splitlines()[1:]:
            check_command(line)


def test_the_command_page_lists_every_command():
    table = (ROOT / "docs/command.md").read_text().split("\n## ")[0]
    assert set(re.findall(r"\[`(\w+)`\]", table)) == set(help_texts())


def test_the_readme_shows_what_make_demo_runs():
    (shown,) = blocks(ROOT / "README.md")[1].commands()
    recipe = re.search(r"\ndemo:.*\n((?:\t.*\n)+)", (ROOT / "Makefile").read_text())[1]
    assert recipe.replace("$(BUILD)", "build").split() == shown.text.split()


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings], path


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text().split("\n## Pages")[1]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_only_another_answer_changes_the_shape_of_an_output():
    shown = ["  > billing  95.8%  ███", "    sales     2.1%  ▋", "    legal     2.0%  ▋"]
    assert shape(["  > billing 80%  ██", "    legal 15.0%  █", "    sales 5.0%"]) == shape(shown)
    assert shape(["  > sales  95.8%  ███", "    billing 2.1%  ▋", "    legal 2.0%  ▋"]) != shape(shown)
    assert shape(shown[:2]) != shape(shown)
