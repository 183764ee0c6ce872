import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from clrepro.errors import UserError


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.requested.append(name)
        if name not in self.server.files:
            self.send_error(404)
            return
        if "python-requests" in self.headers["User-Agent"] or self.server.busy:
            self.send_error(503 if self.server.busy else 403)
            self.server.busy = max(0, self.server.busy - 1)
            return
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * self.server.resumes
        content = self.server.files[name][start:]
        self.server.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        broken = self.server.fault and len(self.server.starts) <= self.server.faults
        self.wfile.write(content[: len(content) // 2] if broken else content)
        if self.server.fault == "stall":
            self.server.finished.wait(10)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    """Serves `files` at `url`; `fault` makes it "drop" or "stall" halfway, `faults` times."""
    monkeypatch.setattr("clrepro.data.sources.download.PAUSE", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/"
        server.files, server.requested, server.fault = {}, [], None
        server.faults, server.busy, server.resumes, server.starts = 1000, 0, True, []
        server.finished = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    return folder


@pytest.fixture
def contents(root):
    """Every file under `root` as it is now."""
    return lambda: {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in root.rglob("*")
        if path.is_file()
    }


@pytest.fixture
def refusal(root, contents):
    """Run a loader that must fail, give both remedies and change no file; return its fault."""

    def run(load):
        before = contents()
        with pytest.raises(UserError) as caught:
            load(root)
        fault, by_hand, skip = str(caught.value).rsplit("\n", 2)
        assert f" in {root}" in by_hand
        assert "`skip:` in params.yaml" in skip
        assert contents() == before
        assert not list(root.rglob("*.partial"))
        return fault

    return run


@pytest.fixture(params=["web page", "cut off", "empty"])
def spoil(request):
    """Turns a file's bytes into what a failed download leaves."""
    return {
        "web page": lambda content: b"<!DOCTYPE html>\n<html><body>Quota exceeded</body></html>",
        "cut off": lambda content: content[: len(content) // 2],
        "empty": lambda content: b"",
    }[request.param]
