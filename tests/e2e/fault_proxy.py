"""A proxy in front of a real server, which plants the faults that `keel verify` must find."""

import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from launch import PATIENCE

LONG_PROMPT = 320  # tokens
HELD_EVENT = 20  # streams wait here for the long prompt, however fast the model is


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body=b""):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        models = self.server.upstream.get(self.path).json()
        models["data"][0]["owned_by"] = self.server.owner
        self.reply(200, json.dumps(models).encode())

    def do_POST(self):
        proxy = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        proxy.edit_request(request)
        reply = proxy.upstream.post(self.path, json=request)
        if reply.status_code != 200:
            return self.reply(reply.status_code, reply.content)
        if request.get("stream"):
            return self.stream(request, reply.content)
        body = reply.json()
        proxy.edit_reply(request, body)
        self.reply(200, json.dumps(body).encode())

    def stream(self, request, content):
        proxy = self.server
        if request["max_tokens"] == 1:
            beside_streams = len(request["prompt"]) == LONG_PROMPT and proxy.streaming.is_set()
            time.sleep(proxy.stall if beside_streams else 0)
            self.reply(200, content)
            if beside_streams:
                # The client closes once it has read the answer, so the streams end after that.
                self.connection.shutdown(socket.SHUT_WR)
                self.rfile.read()
                proxy.prompt_answered.set()
            return
        proxy.streaming.set()
        self.reply(200, b": keep-alive\n\n")
        for index, event in enumerate(content.split(b"\n\n")):
            if index == HELD_EVENT:
                proxy.prompt_answered.wait(PATIENCE)
            self.wfile.write(event + b"\n\n")
            time.sleep(0.001)


class FaultProxy(ThreadingHTTPServer):
    """Passes everything on, until a test replaces `owner`, `stall` or one of the edits."""

    request_queue_size = 64
    owner = "keel"
    stall = 0  # the seconds for which a long prompt holds up the streams

    def edit_request(self, request):
        pass

    def edit_reply(self, request, body):
        pass

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False)
        self.streaming = threading.Event()
        self.prompt_answered = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.prompt_answered.set()
        self.shutdown()
        self.server_close()
        self.upstream.close()

    def handle_error(self, *_):
        """The client drops its other requests once one has failed."""
