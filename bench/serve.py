#!/usr/bin/env python3
"""Measure `layac serve` on the loopback, and print a line of JSON for each part.

    serve.py CHECKPOINT [--parts throughput,upstream,overhead,...] [--python PYTHON] [-- LAYAC FLAGS]

throughput  32 clients with distinct states, against the `bulk` workload of `layac bench`. The two take turns.
upstream    The same clients on laya-serve, which runs under --python and needs laya[serve]. A client that
            gets 503 waits 50 ms and tries again.
overhead    A lone request's time at the client, less the same call's in `layac bench`, on a generated model
            so small that its own noise hides nothing.
isolation   A small request's time on that model while others stall, or send bombs and oversized bodies.
stall       A small request's time on CHECKPOINT, every 20 ms for as long as one heavy request is in flight:
            three questions at max_len 8192, or a word of 8 MB.
ceiling     What the host could feed a GPU: requests a second from 64 connections on the smallest model,
            and the server's processor time for each, less the model's own.
soak        Resident memory, each minute, under requests of varied lengths and a reload every 20 s.

Run it on an idle Linux machine, after `make tests`. The clients share its cores with the server.
"""

import argparse
import gzip
import itertools
import json
import math
import os
import random
import signal
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness import BUILD, WORKLOADS, Json

PARTS = ["throughput", "upstream", "overhead", "isolation", "stall", "ceiling", "soak"]
CLIENTS = 32
SMALLEST = ["--width", "32", "--inner-width", "32", "--heads", "1", "--layers", "1", "--head-layers", "1"]
UPSTREAM = """
import os, sys, laya, laya.serve, uvicorn
router, agent = laya.Router(), laya.load(sys.argv[1])
router.attach("english", agent)
router.attach("multilingual", agent)
uvicorn.run(laya.serve.create_app(router), host="127.0.0.1", port=int(os.environ["LAYA_PORT"]))
"""


def message(body: Json | bytes, headers: str = "", unsent_bytes: int = 0) -> bytes:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST /v1/systemone HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data) + unsent_bytes}\r\n"
    return f"{head}Content-Type: application/json\r\n{headers}\r\n".encode() + data


SHORT = message({"state": WORKLOADS["short"]["states"][0], "questions": WORKLOADS["short"]["questions"]})


class Client:
    """A kept connection that does as little as a client can, so that it takes little from the server."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def receive(self) -> bytes:
        if not (data := self.socket.recv(1 << 16)):
            raise ConnectionError("the server closed the connection")
        return data

    def call(self, data: bytes) -> tuple[int, bytes]:
        self.socket.sendall(data)
        return self.read_reply()

    def read_reply(self) -> tuple[int, bytes]:
        reply = self.receive()
        while b"\r\n\r\n" not in reply:
            reply += self.receive()
        head, body = reply.split(b"\r\n\r\n", 1)
        length = int(head.lower().split(b"content-length:")[1].split()[0])
        while len(body) < length:
            body += self.receive()
        return int(head[9:12]), body

    def time_ms(self, data: bytes) -> float:
        begun = time.perf_counter()
        status, body = self.call(data)
        elapsed_ms = 1000 * (time.perf_counter() - begun)
        if status != 200:
            raise RuntimeError(f"status {status}: {body!r}")
        return elapsed_ms


@contextmanager
def serving(command: Sequence[object], **variables: str) -> Iterator[tuple[int, int]]:
    """Gives the port and the process id, once the server has answered a request."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables |= {"LAYA_HOST": "127.0.0.1", "LAYA_PORT": str(port)}
    inherited = {name: value for name, value in os.environ.items() if name != "LAYA_API_KEY"}
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [str(word) for word in command], env=inherited | variables, stdout=log, stderr=log
        )
        try:
            while process.poll() is None:
                with suppress(ConnectionError):
                    Client(port).time_ms(SHORT)
                    break
                time.sleep(0.1)
            else:
                log.seek(0)
                raise SystemExit(log.read())
            yield port, process.pid
        finally:
            process.kill()
            process.wait()


def memory_mib(pid: int, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def p99(values: list[float]) -> float:
    return sorted(values)[math.ceil(0.99 * len(values)) - 1]


def tokens_per_second(port: int, seconds: float, may_refuse: bool = False) -> float:
    """From the first request to the last answer, so every token that is counted was computed in that time."""
    bulk = WORKLOADS["bulk"]
    numbers = itertools.count()
    begun = time.perf_counter()

    def keep_asking(_: int) -> int:
        client, tokens = Client(port), 0
        while time.perf_counter() - begun < seconds:
            number = next(numbers)
            state = bulk["states"][number % len(bulk["states"])]
            state = f"{number} {state}" if isinstance(state, str) else {"id": number, **state}
            status, body = client.call(message({"state": state, "questions": bulk["questions"]}))
            if status == 200:
                tokens += json.loads(body)["usage"]["input_tokens"]
            elif status == 503 and may_refuse:
                time.sleep(0.05)
                client = Client(port)
            else:
                raise RuntimeError(f"status {status}: {body!r}")
        return tokens

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(keep_asking, range(CLIENTS))) / (time.perf_counter() - begun)


def times_beside_ms(port: int, nuisances: list[bytes]) -> list[float]:
    client = Client(port)
    times_ms: list[float] = []
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:

        def send() -> None:
            for each in nuisances:
                stack.enter_context(Client(port).socket).sendall(each)

        sent = pool.submit(send)
        while len(times_ms) < 500 or not sent.done():
            times_ms.append(client.time_ms(SHORT))
            time.sleep(0.001)
        sent.result()
    return times_ms


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.smallest = args, folder / "smallest"
        self.served_rate = 0.0
        subprocess.run([args.build / "tests/make_checkpoint", self.smallest, *SMALLEST], check=True)

    def layac(self, command: str, model: Path) -> list[str]:
        flags = ["--threads", "1"] if model == self.smallest else self.args.flags
        return [str(self.args.build / "layac"), command, "--model", str(model), *flags]

    def in_process(self, model: Path, workload: str, runs: int) -> Json:
        command = [*self.layac("bench", model), "--only", workload, "--runs", str(runs), "--json"]
        return dict(json.loads(subprocess.check_output(command)))

    def throughput(self) -> Json:
        bulk_rate = 0.0
        with serving(self.layac("serve", self.args.checkpoint)) as (port, _):
            for _turn in range(2):
                bulk = self.in_process(self.args.checkpoint, "bulk", 2)
                bulk_rate = max(bulk_rate, bulk["tokens_per_second"])
                self.served_rate = max(self.served_rate, tokens_per_second(port, self.args.seconds))
        setup = {key: bulk[key] for key in ("processor", "precision", "threads")}
        return {
            "tokens_per_second": self.served_rate,
            "bulk": bulk_rate,
            "ratio": self.served_rate / bulk_rate,
            **setup,
        }

    def upstream(self) -> Json:
        if not self.served_rate:
            raise SystemExit("the part upstream needs the part throughput before it")
        command = [self.args.python, "-c", UPSTREAM, self.args.checkpoint]
        with serving(command, HF_HUB_OFFLINE="1") as (port, _):
            rate = tokens_per_second(port, self.args.seconds, may_refuse=True)
        return {"tokens_per_second": rate, "layac_ratio": self.served_rate / rate}

    def overhead(self) -> Json:
        over_http_ms = direct_ms = float("inf")
        with serving(self.layac("serve", self.smallest)) as (port, _):
            client = Client(port)
            for _turn in range(3):
                direct_ms = min(direct_ms, self.in_process(self.smallest, "short", 1000)["median_ms"])
                over_http_ms = min(
                    over_http_ms, statistics.median(client.time_ms(SHORT) for _ in range(1000))
                )
        return {"median_ms": over_http_ms, "in_process_ms": direct_ms, "added_ms": over_http_ms - direct_ms}

    def isolation(self) -> Json:
        nuisances = {
            "alone": [],
            "stalled": [message(b" " * ((8 << 20) - 1), unsent_bytes=1)] * 200,
            "bombs": [message(gzip.compress(bytes(1 << 28)), "Content-Encoding: gzip\r\n")] * 100,
            "oversized": [message(bytes(32 << 20))] * 20,
        }
        figures = {}
        with serving(self.layac("serve", self.smallest)) as (port, pid):
            before_mib = memory_mib(pid, "VmHWM")
            for name, messages in nuisances.items():
                times_ms = times_beside_ms(port, messages)
                figures[f"{name}_median_ms"] = statistics.median(times_ms)
                figures[f"{name}_p99_ms"] = p99(times_ms)
            return {**figures, "added_peak_mib": memory_mib(pid, "VmHWM") - before_mib}

    def stall(self) -> Json:
        noul = {"type": "noul", "instructions": "Is a refund requested?"}
        word = "".join(random.Random(1).choices("abcdefghijklmnopqrstuvwxyz", k=8_000_000))
        heavy: dict[str, Json] = {
            "long_rows": {"state": "word " * 8100, "questions": dict.fromkeys("abc", noul), "max_len": 8192},
            "huge_word": {"state": word, "questions": {"q": noul}, "long_input": "truncate"},
        }
        figures = {}
        for name, request in heavy.items():
            with (
                serving(self.layac("serve", self.args.checkpoint)) as (port, pid),
                ThreadPoolExecutor(1) as pool,
            ):
                client, before_mib = Client(port), memory_mib(pid, "VmHWM")
                figures["alone_median_ms"] = statistics.median(client.time_ms(SHORT) for _ in range(9))
                in_flight = pool.submit(Client(port).time_ms, message(request))
                times_ms = []
                while not in_flight.done():
                    time.sleep(0.02)
                    times_ms.append(client.time_ms(SHORT))
                figures[f"{name}_ms"] = in_flight.result()
                figures[f"{name}_small_p99_ms"] = p99(times_ms)
                figures[f"{name}_added_peak_mib"] = memory_mib(pid, "VmHWM") - before_mib
        return figures

    def ceiling(self) -> Json:
        model_ms = self.in_process(self.smallest, "short", 1000)["median_ms"]
        with serving(self.layac("serve", self.smallest)) as (port, pid):
            clients = [Client(port) for _ in range(2 * CLIENTS)]
            count, begun, before = 0, time.perf_counter(), processor_seconds(pid)
            for client in clients:
                client.socket.sendall(SHORT)
            while time.perf_counter() - begun < self.args.seconds:
                for client in clients:
                    count += client.read_reply()[0] == 200
                    client.socket.sendall(SHORT)
            return {
                "requests_per_second": count / (time.perf_counter() - begun),
                "host_ms": 1000 * (processor_seconds(pid) - before) / count - model_ms,
                "model_ms": model_ms,
            }

    def soak(self) -> Json:
        done = threading.Event()

        def keep_asking(port: int, seed: int) -> int:
            chance, count = random.Random(seed), 0
            while not done.wait(0.2):
                state = " ".join(f"w{chance.randrange(999)}" for _ in range(int(2 ** chance.uniform(0, 10))))
                labels = [f"label {i}" for i in range(int(2 ** chance.uniform(1, 6)))]
                questions = {
                    f"q{i}": {"type": "choice", "criteria": labels} for i in range(chance.randint(1, 2))
                }
                model = "jev-latest" if len(labels) < 9 else None
                Client(port).time_ms(message({"state": state, "questions": questions, "model": model}))
                count += 1
            return count

        resident_mib = []
        with serving(self.layac("serve", self.smallest)) as (port, pid), ThreadPoolExecutor(3) as pool:
            clients = [pool.submit(keep_asking, port, seed) for seed in range(3)]
            try:
                for _turn in range(3 * self.args.minutes):
                    os.kill(pid, signal.SIGHUP)
                    time.sleep(20)
                    resident_mib.append(round(memory_mib(pid, "VmRSS"), 1))
            finally:
                done.set()
            return {"requests": sum(each.result() for each in clients), "resident_mib": resident_mib[2::3]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("flags", nargs="*", help="for layac, such as -- --precision int8")
    parser.add_argument("--build", type=Path, default=BUILD)
    parser.add_argument("--parts", default=",".join(PARTS[:-1]))
    parser.add_argument("--python", default="python3")
    parser.add_argument("--seconds", type=float, default=8, help="of each turn under load")
    parser.add_argument("--minutes", type=int, default=10, help="of the soak")
    args = parser.parse_intermixed_args()
    if not set(args.parts.split(",")) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args, Path(folder))
        for name in args.parts.split(","):
            figures = {
                key: round(x, 3) if isinstance(x, float) else x for key, x in getattr(bench, name)().items()
            }
            print(json.dumps({"part": name, **figures}), flush=True)


if __name__ == "__main__":
    main()
