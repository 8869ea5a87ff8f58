"""Encodings, limits, load, deadlines and keys."""

from __future__ import annotations

import asyncio
import gzip
import math
import sys
import time
from contextlib import ExitStack

import typesafe_sdk as ts

from .answers import (
    BATCHING,
    answered,
    ask_jev,
    jev_refusal,
    near,
)
from .client import (
    BATCH,
    BODY_LIMIT,
    DEADLINE_S,
    GOOD,
    GOOD_BYTES,
    NOUL,
    ONE,
    ONE_NOUL,
    STATE,
    Json,
    Server,
    check,
    need,
    refusal,
    success,
)

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


@check
def http_gzip(server: Server) -> None:
    for name in ("gzip", "x-gzip"):
        answered(
            success(server.post(gzip.compress(GOOD_BYTES), headers={"Content-Encoding": name})),
            GOOD["questions"],
        )


@check
def http_bad_encodings(server: Server) -> None:
    refusal(server.post(zstd.compress(GOOD_BYTES)[:-4], headers={"Content-Encoding": "zstd"}), 400)
    refusal(server.post(GOOD_BYTES, headers={"Content-Encoding": "br"}), 415)


@check
def http_lenient_bodies(server: Server) -> None:
    success(server.post(GOOD_BYTES, headers={"Content-Type": "application/x-www-form-urlencoded"}))
    success(server.post(iter([GOOD_BYTES[:9], GOOD_BYTES[9:]])))
    success(server.post(b"\xef\xbb\xbf" + GOOD_BYTES))
    server.ask(ONE_NOUL, {"reading": math.nan})


@check
def http_body_at_limit(server: Server) -> None:
    success(server.post(GOOD_BYTES.ljust(BODY_LIMIT)))


@check
def http_body_over_limit(server: Server) -> None:
    body = GOOD_BYTES.ljust(BODY_LIMIT + 1)
    refusal(server.post(body), 413)
    refusal(server.post(body[i : i + 65536] for i in range(0, len(body), 65536)), 413)


@check
def http_decoded_body_over_limit(server: Server) -> None:
    body = GOOD_BYTES.ljust(BODY_LIMIT + 1)
    refusal(server.post(zstd.compress(body), headers={"Content-Encoding": "zstd"}), 413)
    refusal(server.post(gzip.compress(body), headers={"Content-Encoding": "gzip"}), 413)


@check
def http_unknown_route_and_method(server: Server) -> None:
    refusal(server.get("/v1/nothing"), 404)
    refusal(server.get(ONE), 405)


@check
def http_error_envelope(server: Server) -> None:
    for response, code in ((server.post(b"{"), "invalid_json"), (server.get("/v1/nothing"), "not_found")):
        error = response.json().get("error", {})
        need(
            set(error) >= {"message", "type", "param", "code"} and error["code"] == code,
            f"body is {response.text}",
        )
        request_id = response.headers.get("x-typesafe-request-id")
        need(request_id and request_id == response.headers.get("x-request-id"), "an error has no request id")


@check
def load_64_clients(server: Server) -> None:
    states = (STATE, "Thanks, it all works now.")
    alone = [ask_jev(server, ONE_NOUL, state)["answers"]["q"]["noul"] for state in states]
    asked: list[Json] = [{f"q{i}": NOUL} for i in range(64)]

    async def burst() -> list[ts.SystemOneResponse | BaseException]:
        async with server.async_jev() as client:
            calls = asyncio.gather(
                *(client.system_one(states[i % 2], asked[i]) for i in range(64)), return_exceptions=True
            )
            slowest = 0.0
            while not calls.done():
                start = time.monotonic()
                success(await asyncio.to_thread(server.get, "/health"))
                slowest = max(slowest, time.monotonic() - start)
                await asyncio.sleep(0.1)
            need(slowest < 2, f"health took {slowest:.1f} s")
            return await calls

    results = asyncio.run(burst())
    errors = [result for result in results if isinstance(result, BaseException)]
    need(not errors, f"{len(errors)} of 64 failed: {errors[:1]}")
    for i, result in enumerate(results):
        if not isinstance(result, BaseException):
            near(result.nouls[f"q{i}"].noul, alone[i % 2], "answer under load", BATCHING)


@check
def load_stalled_uploads_block_nobody(server: Server) -> None:
    with ExitStack() as stack:
        for _ in range(32):
            stack.enter_context(server.stall())
        time.sleep(0.3)
        response = server.post(GOOD)
    time.sleep(0.5)  # let the server notice the disconnects before the next check
    success(response)


@check
def deadline_for_body(server: Server) -> None:
    need("body" not in server.left_open, "an unfinished body outlived the deadline")


@check
def deadline_for_head(server: Server) -> None:
    need("head" not in server.left_open, "unfinished headers outlived the deadline")


@check
def idle_connection_is_kept(server: Server) -> None:
    need("idle" in server.left_open, f"an idle connection was closed within {DEADLINE_S + 3:.0f} s")


def auth_wrong_key(server: Server) -> None:
    jev_refusal(lambda: server.jev(server.key + "x").system_one(STATE, ONE_NOUL), 401, str)
    for path in (ONE, BATCH):
        for headers in ({}, {b"Authorization": b"Bearer \xe9"}):
            refusal(server.http.post(server.url + path, content=GOOD_BYTES, headers=headers), 401)


def auth_on_other_routes(server: Server) -> None:
    refusal(server.http.get(server.url + "/v1/models"), 401)
    for path in ("/v1/decisions", "/v1/route"):
        refusal(server.http.post(server.url + path, content=GOOD_BYTES), 401)


def auth_health_is_bare(server: Server) -> None:
    body = success(server.http.get(server.url + "/health"))
    need(body == {"status": "ok"}, f"health without a key is {body}")


WITH_A_KEY = (auth_wrong_key, auth_on_other_routes, auth_health_is_bare)
