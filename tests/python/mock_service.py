"""A service on loopback that speaks Jev's protocol and OpenAI's chat, as well or as badly as a test asks."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()  # A reply that never comes.
# No proxy and no key of the user's comes near a test.
PLAIN = dict.fromkeys(("LAYAC_REMOTE_KEY", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"))


def chat_reply(content, **choice):
    message = {"role": "assistant", "content": content if isinstance(content, str) else json.dumps(content)}
    usage = {"prompt_tokens": 31, "completion_tokens": 7}
    return {"model": "mock-llm", "choices": [{"message": message, **choice}], "usage": usage}


def jev_reply(answers):
    return {"model": "jev-mock", "answers": answers, "usage": {"input_tokens": 12, "output_tokens": 0}}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = {"path": self.path, "headers": self.headers, "body": body, "port": self.client_address[1]}
        self.server.calls.append(call)
        reply = self.server.answer(body)
        if reply is HANG:
            self.server.released.wait()
        if reply is HANG or reply is None:
            self.close_connection = True
            return
        status, content, *more = reply if isinstance(reply, tuple) else (200, reply)
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            for name, value in more:
                self.send_header(name, value)
            if status == 307:
                self.send_header("Location", self.server.url + "/elsewhere")
            self.end_headers()
            self.wfile.write(data)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Service(ThreadingHTTPServer):
    """`answer(body)` gives JSON, bytes, (status, either of those, headers...), HANG, or None to hang up."""

    request_queue_size = 64

    def __init__(self, answer, handler=Handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.answer = answer
        self.calls = []
        self.released = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()
