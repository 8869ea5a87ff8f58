"""The Python package under threads, event loops, forks, Ctrl-C and reloads."""

import asyncio
import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import pytest

import layac as laya
from conftest import PATIENCE, ROOT, wait_until
from engine import NOUL, change_config
from package import EXACT, in_process, run_python

pytestmark = in_process

ASKED = {"q": NOUL}
TEXTS = [f"Order {i} came {'late ' * (i % 5)}" for i in range(24)]


@pytest.fixture(scope="module")
def agent(tiny):
    return laya.load(tiny, **EXACT)


@pytest.fixture(scope="module")
def expected(agent):
    return [agent.predict(text, ASKED) for text in TEXTS]


class Watched:
    """An agent with a kernel that notes the size of each batch, and holds it until `go` is set."""

    def __init__(self, model):
        self.sizes, self.entered, self.go = [], threading.Event(), threading.Event()

        @laya.register_kernel("watch", "gather")
        def gather(step, batch, source, output):
            if step.index == self.__dict__.setdefault("first", step.index):
                self.sizes.append(len(batch.types))
            self.entered.set()
            assert self.go.wait(PATIENCE)
            return source[batch.wanted]

        self.agent = laya.load(model, kernels="watch", **EXACT)


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


def test_threads_share_an_agent(agent, expected):
    with ThreadPoolExecutor(8) as pool:
        batch = pool.submit(agent.predict_batch, TEXTS, ASKED)
        assert list(pool.map(agent.predict, TEXTS * 3, itertools.repeat(ASKED))) == expected * 3
        assert batch.result() == expected


def test_threads_share_a_router_and_one_load(tiny, expected):
    loads, hook = [], laya.BaseHook()
    hook.on_load = loads.append
    router = laya.Router({"english": tiny}, agent_kwargs={"precision": "f32", "threads": 1}, hooks=hook)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda text: router.predict(text, ASKED, lang="en"), TEXTS))
    assert len(loads) == 1 and [it["answers"] for it in results] == [it["answers"] for it in expected]
    router.remove_hook(hook)
    assert run(router.apredict(TEXTS[0], ASKED, lang="en")) == results[0]


def test_concurrent_calls_share_a_batch_and_fail_alone(tiny, expected, monkeypatch):
    watched, submit, jobs = Watched(tiny), laya._native.submit, []
    monkeypatch.setattr(laya._native, "submit", lambda *call: jobs.append(job := submit(*call)) or job)

    async def main():
        first = asyncio.create_task(watched.agent.apredict(TEXTS[0], ASKED))
        await asyncio.to_thread(watched.entered.wait)
        rest = [watched.agent.apredict(text, ASKED) for text in TEXTS[1:6]]
        gathered = asyncio.gather(first, *rest, watched.agent.apredict("", {"q": {}}), return_exceptions=True)
        await asyncio.to_thread(wait_until, lambda: len(jobs) == 6)
        watched.go.set()
        return await gathered

    *results, refusal = run(main())
    assert results == expected[:6] and isinstance(refusal, ValueError)
    assert watched.sizes == [1, 5]


def test_cancelling_a_call_stops_its_work(tiny):
    watched = Watched(tiny)

    async def main():
        call = asyncio.create_task(
            watched.agent.apredict("word " * 100, dict.fromkeys(map(str, range(999)), NOUL))
        )
        await asyncio.to_thread(watched.entered.wait)
        call.cancel()
        await asyncio.wait([call])
        watched.go.set()
        await watched.agent.apredict("", ASKED)

    run(main())
    assert watched.sizes[1:] == [1]


def test_a_stream_keeps_order_and_reads_only_so_far_ahead(agent, expected):
    source = iter(TEXTS)

    async def main():
        async with aclosing(agent.stream(source, ASKED, in_flight=4)) as stream:
            results = [await anext(stream) for _ in range(10)]
            await asyncio.sleep(0.05)
        assert len(asyncio.all_tasks()) <= 2  # This, and that of wait_for.
        return results

    assert run(main()) == expected[:10]
    assert next(source) == TEXTS[13]


def test_a_stream_answers_each_text_as_it_arrives(agent, expected):
    results = []

    async def main():
        answered = asyncio.Semaphore(0)

        async def source():
            for text in TEXTS[:3]:
                yield text
                await answered.acquire()
            raise EOFError

        async for result in agent.stream(source(), ASKED):
            results.append(result)
            answered.release()

    with pytest.raises(EOFError):
        run(main())
    assert results == expected[:3]


def test_reload_under_a_running_batch(tiny, tmp_path, expected):
    folder = shutil.copytree(tiny, tmp_path / "model")
    watched = Watched(folder)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(watched.agent.predict_batch, TEXTS, ASKED, batch_size=4)
        assert watched.entered.wait(PATIENCE)
        change_config(folder / "rl_agent_config.json", {"temperature_by_options": {"noul:2": 0.5}})
        watched.agent.reload()
        watched.go.set()
        assert running.result() == expected
    changed = watched.agent.predict(TEXTS[0], ASKED)
    assert changed == laya.load(folder, **EXACT).predict(TEXTS[0], ASKED) != expected[0]
    with pytest.raises(FileNotFoundError):
        watched.agent.reload(tmp_path / "none")
    assert watched.agent.predict(TEXTS[0], ASKED) == changed
    watched.agent.close()
    with pytest.raises(RuntimeError, match="closed"):
        watched.agent.predict(TEXTS[0], ASKED)


PRELUDE = f"""
import asyncio, itertools, os, signal, sys, threading, time
import layac
NOUL = {NOUL}
ASKED, ENDLESS = {{"q": NOUL}}, ("word " * 600, {{f"q{{i}}": NOUL for i in range(9000)}})
agent = layac.load(sys.argv[1], embedder=sys.argv[2], device="cpu", precision="f32", threads=2)
expected = agent.predict("Hello", ASKED)
"""

# The timer's thread can send the signal only if the call has let go of the GIL.
INTERRUPTED = """
signal.signal(signal.SIGINT, signal.default_int_handler)
for call in (
    lambda: agent.predict(*ENDLESS),
    lambda: agent.predict_batch(itertools.repeat("word " * 600), ASKED),
    lambda: layac.label([f"{i} words" for i in range(999)], ENDLESS[1], model=agent),
    lambda: agent.embed(itertools.repeat("word " * 300)),
):
    try:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        call()
    except KeyboardInterrupt:
        print(agent.predict("Hello", ASKED) == expected)
"""

FORKED = """
def keep_busy(call):
    threading.Thread(target=lambda: [call() for _ in itertools.count()], daemon=True).start()

keep_busy(lambda: agent.predict("word " * 99, ASKED))
keep_busy(lambda: agent.predict_batch(["word " * 99] * 8, ASKED))
for _ in range(4):
    time.sleep(0.02)
    if not (child := os.fork()):
        signal.alarm(200)
        results = [agent.predict("Hello", ASKED), asyncio.run(agent.apredict("Hello", ASKED))]
        sys.exit(0 if results == [expected] * 2 and agent.embed(["Hello"]) else 1)
    print(os.waitpid(child, 0)[1], flush=True)
"""


# Python exits while the engine's thread is in a kernel that needs the GIL.
LEFT_RUNNING = """
layac.register_kernel("slow", "gather")(lambda step, batch, source, output: source[batch.wanted])
results = layac.load(sys.argv[1], kernels="slow", precision="f32").predict_iter(itertools.repeat("Hi"), ASKED)
print(next(results) and "ran")
"""


@pytest.mark.parametrize(
    ("script", "output"),
    [(LEFT_RUNNING, ["ran"]), (INTERRUPTED, ["True"] * 4), (FORKED, ["0"] * 4)],
    ids=["exit", "ctrl-c", "fork"],
)
def test_an_agent_survives(tiny, tiny_embedder, script, output):
    run = run_python("-W", "ignore", "-c", PRELUDE + script, tiny, tiny_embedder)
    assert (run.stdout.split(), run.stderr) == (output, "")


@pytest.mark.slow
def test_the_fastapi_example(tiny, monkeypatch):
    from fastapi.testclient import TestClient

    monkeypatch.setenv("MODEL", str(tiny))
    monkeypatch.syspath_prepend(ROOT / "examples")
    import fastapi_app

    reply = TestClient(fastapi_app.app).post("/triage", json={"text": TEXTS[1]})
    assert reply.json() == fastapi_app.agent.predict(TEXTS[1], fastapi_app.QUESTIONS)["answers"]
