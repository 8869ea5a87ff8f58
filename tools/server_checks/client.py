"""The clients, the requests that checks share, and the list of checks."""

from __future__ import annotations

import json
import socket
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import httpx2
import openai
import typesafe_sdk as ts

Json = dict[str, Any]

ONE = "/v1/systemone"
BATCH = "/v1/systemone/batch"
JEV = "jev-latest"
GPT = "gpt-6-luna"
BODY_LIMIT = 8 << 20
DEADLINE_S = 10.0
TIMEOUT_S = 120.0


STATE = "I was charged twice for my order. Please refund one of the payments."
NOUL: Json = {"type": "noul", "instructions": "Is a refund requested?"}
CHOICE: Json = {
    "type": "choice",
    "instructions": "Which team should answer?",
    "criteria": {"tech": "faults", "billing": None, "sales": "new orders"},
}
SCORE: Json = {"type": "score", "instructions": "How urgent is it?", "criteria": ["low", "medium", "high"]}
ONE_NOUL: Json = {"q": NOUL}
MIXED: Json = {"urgency": SCORE, "refund": NOUL, "team": CHOICE}
GOOD: Json = {"state": STATE, "questions": ONE_NOUL}
GOOD_BYTES = json.dumps(GOOD).encode()


class Failed(Exception):
    """The server departed from its contract."""


def need(ok: object, message: str) -> None:
    if not ok:
        raise Failed(message)


class Server:
    """Clients for one server. None follows a redirect, uses a proxy or retries."""

    def __init__(self, host: str, port: int, key: str | None) -> None:
        self.address = (host, port)
        self.authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.url = f"http://{self.authority}"
        self.key = key or "unused"
        self.http = httpx2.Client(timeout=TIMEOUT_S, trust_env=False, follow_redirects=False)

    def jev(self, key: str | None = None, compress: bool = False) -> ts.TypeSafeClient:
        return ts.TypeSafeClient(
            base_url=self.url,
            api_key=key or self.key,
            model=JEV,
            http_client=self.http,
            retry=ts.RetryPolicy(max_retries=0),
            compression="zstd" if compress else False,
        )

    def async_jev(self) -> ts.AsyncTypeSafeClient:
        return ts.AsyncTypeSafeClient(
            base_url=self.url,
            api_key=self.key,
            model=JEV,
            retry=ts.RetryPolicy(max_retries=0),
            compression="zstd",
            http_client=httpx2.AsyncClient(timeout=TIMEOUT_S, trust_env=False, follow_redirects=False),
        )

    def gpt(self, key: str | None = None) -> openai.OpenAI:
        # Without strict validation this SDK accepts a response that lacks required fields.
        return openai.OpenAI(
            base_url=self.url + "/v1",
            api_key=key or self.key,
            http_client=self.http,
            max_retries=0,
            _strict_response_validation=True,
        )

    def get(self, path: str) -> httpx2.Response:
        return self.http.get(self.url + path, headers={"Authorization": f"Bearer {self.key}"})

    def post(
        self, body: Json | bytes | Iterator[bytes], path: str = ONE, headers: dict[str, str] | None = None
    ) -> httpx2.Response:
        sent = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json", **(headers or {})}
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        return self.http.post(self.url + path, content=content, headers=sent)

    def ask(self, questions: Json, state: Any = STATE, **controls: Any) -> Json:
        """Call as a laya-serve client does: plain JSON and no model name."""
        return success(self.post({"state": state, "questions": questions, **controls}))

    def open(self, data: str) -> socket.socket:
        connection = socket.create_connection(self.address, timeout=5)
        connection.sendall(data.encode())
        return connection

    def stall(self) -> socket.socket:
        """Start an upload and never finish it."""
        return self.open(
            f"POST {ONE} HTTP/1.1\r\nHost: {self.authority}\r\nAuthorization: Bearer {self.key}\r\n"
            "Content-Length: 100\r\n\r\n{"
        )

    @cached_property
    def left_open(self) -> set[str]:
        """Which of an unfinished head, an unfinished body and an idle connection outlive the deadline."""
        health = f"GET /health HTTP/1.1\r\nHost: {self.authority}\r\n"
        with self.open(health) as head, self.stall() as body, self.open(health + "\r\n") as idle:
            time.sleep(DEADLINE_S + 3)
            alive = set()
            for name, connection in (("head", head), ("body", body), ("idle", idle)):
                connection.settimeout(0.2)
                try:
                    while (data := connection.recv(65536)) and not data.startswith(b"HTTP/1.1 408"):
                        pass
                except TimeoutError:
                    alive.add(name)
                except ConnectionError:
                    pass
            return alive


Check = Callable[[Server], None]
CHECKS: list[tuple[str, Check]] = []


def check(function: Check) -> Check:
    CHECKS.append((function.__name__, function))
    return function


def success(response: httpx2.Response) -> Json:
    need(response.status_code == 200, f"status {response.status_code}, want 200: {response.text}")
    body: Json = response.json()
    return body


def refusal(response: httpx2.Response, status: int) -> None:
    need(response.status_code == status, f"status {response.status_code}, want {status}: {response.text}")
    need(isinstance(response.json().get("detail"), str), f"detail is not a string: {response.text}")


def options(count: int) -> Json:
    return {"team": {**CHOICE, "criteria": {f"team {i}": None for i in range(count)}}}
