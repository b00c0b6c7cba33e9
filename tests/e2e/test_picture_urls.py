"""Pictures by URL. Every address here is that of one mock on loopback, under its two names."""

import contextlib
import http.client
import http.server
import json
import os
import signal
import threading

import pytest
from api_support import user
from pictures import answer, drawing, file_of, part, refusal, text, write_settings

FILE = file_of(drawing(96, 64))
ALLOWED = "--allowed-media-domains", "127.0.0.1"
SECRET = "a-secret"
SOON = 20  # seconds, and so before a download would time out


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        route, _, rest = self.path[1:].partition("?")
        if route == "stall":
            self.server.stalled.release()
            self.rfile.read(1)  # returns once the client hangs up
            self.server.hung_up.release()
            return
        self.send_response({"picture": 200, "large": 200, "to": 302, "loop": 302}.get(route, 404))
        self.send_header("Location", rest or self.path)
        self.send_header("Set-Cookie", f"session={SECRET}")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(FILE + bytes(40 << 20) if route == "large" else FILE)

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.requests, mock.stalled, mock.hung_up = (
            [],
            threading.Semaphore(0),
            threading.Semaphore(0),
        )
        mock.url = f"http://127.0.0.1:{mock.server_port}"
        mock.alias = f"http://localhost:{mock.server_port}"
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        yield mock
        mock.shutdown()


@pytest.fixture(scope="module")
def start(serve, tmp_path_factory):
    folder = write_settings(tmp_path_factory.mktemp("urls"))
    (folder / ".netrc").write_text(f"default login me password {SECRET}")
    env = os.environ | {"HF_TOKEN": SECRET, "HOME": str(folder), "no_proxy": "*"}
    return lambda *flags: serve(folder, "--load-format", "dummy", *flags, env=env)


@pytest.fixture(scope="module")
def server(start):
    with start(*ALLOWED) as running:
        yield running


def test_no_host_is_allowed_by_default(start, site):
    with start() as server:
        assert "--allowed-media-domains" in refusal(server, part(f"{site.url}/picture"))[1]
    assert not site.requests


def test_a_download_is_as_good_as_a_data_url_and_carries_no_secret(server, site):
    expected = answer(server, part(FILE), part(FILE))
    assert answer(server, part(FILE), part(f"{site.url}/to?/picture")) == expected
    assert [path for path, _ in site.requests] == ["/to?/picture", "/picture"]
    for _, headers in site.requests:
        assert set(headers) == {"Host", "User-Agent", "Accept"}


def test_each_url_on_the_way_is_checked(server, site, tmp_path):
    (tmp_path / "picture.png").write_bytes(FILE)
    forbidden = {
        f"{site.alias}/picture": "host localhost is not among",
        f"{site.alias}/picture#@127.0.0.1": "host localhost is not among",
        f"{site.alias}/picture".replace("//", "//127.0.0.1@"): "user name or password",
        f"{site.url}/picture".replace("//", "//me:word@"): "user name or password",
        f"{site.url}/picture".replace("http", "ftp"): "http or https",
        (tmp_path / "picture.png").as_uri(): "http or https",
    }
    for url, words in forbidden.items():
        assert words in refusal(server, part(url))[1], url
        assert words in refusal(server, part(f"{site.url}/to?{url}"))[1], url
    assert [path[:4] for path, _ in site.requests] == ["/to?"] * len(forbidden)


def test_failed_downloads(server, site):
    assert "status 404" in refusal(server, part(f"{site.url}/missing"))[1]
    assert "redirects more than 5" in refusal(server, part(f"{site.url}/loop"))[1]
    field, message = refusal(server, *[part(f"{site.url}/large")] * 2)
    assert field == "messages[0].content[1].image_url.url" and "may download 64" in message


def test_a_download_does_not_keep_the_server_from_stopping(start, site):
    body = json.dumps({"messages": [user([part(f"{site.url}/stall")])]})
    with start(*ALLOWED) as server:
        client = http.client.HTTPConnection(server.url.removeprefix("http://"))
        client.request("POST", "/tokenize", body)
        assert site.stalled.acquire(timeout=SOON)
        server.process.send_signal(signal.SIGINT)
        server.wait_for_log("stopping")
        server.process.terminate()
        assert server.process.wait(SOON) == 0
    client.close()


def test_slow_downloads_hold_nobody_up_and_end_with_their_clients(server, site):
    body = json.dumps({"messages": [user([part(f"{site.url}/stall")])]})
    # More than there are threads to parse requests or to decode pictures.
    clients = [http.client.HTTPConnection(server.url.removeprefix("http://")) for _ in range(9)]
    for client in clients:
        client.request("POST", "/v1/chat/completions", body)
        assert site.stalled.acquire(timeout=SOON)
    for content in text("Hello"), part(FILE), part(f"{site.url}/picture"):
        assert answer(server, content).content
    assert not site.hung_up.acquire(blocking=False)
    for client in clients:
        client.close()
    assert all(site.hung_up.acquire(timeout=SOON) for _ in clients)
