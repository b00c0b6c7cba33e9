"""A model hub on loopback that can be told to misbehave."""

import collections
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

MODEL = "acme/tiny"
COMMIT = "c0ffee" + "0" * 34
PAGE = 4

Request = collections.namedtuple("Request", "path headers")


def is_large(name):
    return name.endswith((".safetensors", ".gguf"))


def hash_of(name, data):
    if is_large(name):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def entry_of(name, data):
    entry = {"type": "file", "path": name, "size": len(data), "oid": hash_of("", data)}
    if is_large(name):
        entry["lfs"] = {"oid": hash_of(name, data), "size": len(data), "pointerSize": 130}
    return entry


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=None, length=None):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        path = unquote(url.path)
        hub.requests.append(Request(path, self.headers))
        name = path.partition("/resolve/")[2].partition("/")[2]
        if faults := hub.faults.get(name or "api"):
            faults.pop(0)(self, name)
        elif f"/{MODEL}/" not in f"{path}/":
            self.reply(401)
        elif name:
            self.send_file(name)
        elif "/tree/" in path:
            self.send_page(url.path, int(parse_qs(url.query).get("cursor", ["0"])[0]))
        else:
            siblings = [{"rfilename": name} for name in hub.files]
            info = {"id": MODEL, "sha": hub.commit, "siblings": siblings}
            self.reply(200, json.dumps(info).encode())

    do_HEAD = do_GET

    def send_page(self, path, cursor):
        hub = self.server
        entries = [entry_of(*file) | hub.lies.get(file[0], {}) for file in hub.files.items()]
        link = f'<{hub.next_page_url}{path}?cursor={cursor + PAGE}>; rel="next"'
        headers = {"Link": link} if cursor + PAGE < len(entries) else {}
        self.reply(200, json.dumps(entries[cursor : cursor + PAGE]).encode(), headers)

    def send_file(self, name, most=None):
        data = self.server.files[name]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        headers = {"ETag": f'"{hash_of(name, data)}"', "X-Repo-Commit": self.server.commit}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self.reply(206 if start else 200, data[start:][:most], headers, len(data) - start)


def answer(status, body=b"", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda handler, _: handler.reply(status, body, headers)


def drop_after(count):
    def fault(handler, name):
        handler.send_file(name, count)
        handler.close_connection = True

    return fault


def stall_after(count):
    def fault(handler, name):
        drop_after(count)(handler, name)
        handler.rfile.read()  # Until the client gives up.

    return fault


def pause_after(count, seconds):
    def fault(handler, name):
        handler.send_file(name, count)
        time.sleep(seconds)
        handler.wfile.write(handler.server.files[name][count:])

    return fault


def ignore_range(handler, name):
    handler.reply(200, handler.server.files[name])


class MockHub(ThreadingHTTPServer):
    """`faults` maps a file's name, or "api", to what its next requests get.

    `lies` maps a file's name to fields that replace those of its entry in the listing.
    """

    def __init__(self, files, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = self.next_page_url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.files, self.commit = dict(files), COMMIT
        self.faults, self.lies, self.requests = {}, {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def downloads(self):
        paths = (request.path for request in self.requests if "/resolve/" in request.path)
        return [path.partition("/resolve/")[2].partition("/")[2] for path in paths]

    def ranges(self, name):
        return [r.headers["Range"] for r in self.requests if r.path.endswith(f"/{name}")]
