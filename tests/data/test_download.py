import socket
from functools import partial
from hashlib import md5

import pytest

from clrepro.data.sources import download as module
from clrepro.data.sources.download import download
from clrepro.data.sources.faults import BadFile, verify

CONTENT = bytes(range(256)) * 1000
check = partial(verify, expected=md5(CONTENT).hexdigest())


@pytest.fixture(autouse=True)
def published(server):
    server.files["file"] = CONTENT


def test_file_gets_its_name_only_after_the_check(server, root, contents):
    seen = download([server.url + "file"], root / "kept", lambda _: (root / "kept").exists())
    assert seen is False
    assert contents() == {"kept": CONTENT}


def test_progress_goes_to_stderr(server, root, capsys):
    download([server.url + "file"], root / "kept", check)
    out, err = capsys.readouterr()
    assert not out
    assert "Downloading kept" in err


def test_bad_mirrors_are_passed_over(server, root, contents):
    server.files["other"] = b"other"
    download([server.url + name for name in ("dead", "other", "file")], root / "kept", check)
    assert contents() == {"kept": CONTENT}


def test_failure_gives_each_mirror_s_cause(server, root):
    server.files["page"] = b"<html>Moved</html>"
    with pytest.raises(BadFile, match=r"kept is missing.*/dead failed \(404.*/page is a web page"):
        download([server.url + "dead", server.url + "page"], root / "kept", check)
    assert not list(root.iterdir())


@pytest.mark.parametrize("fault", ["drop", "stall"])
def test_broken_transfer_ends_soon_and_leaves_nothing(server, root, monkeypatch, fault):
    monkeypatch.setattr(module, "TIMEOUTS", (1, 0.2))
    server.fault = fault
    with pytest.raises(BadFile, match="could not be downloaded"):
        download([server.url + "file"], root / "kept", check)
    assert len(server.requested) == module.TRIES
    assert not list(root.iterdir())


@pytest.mark.parametrize("resumes", [True, False])
def test_a_busy_server_and_dropped_connections_are_outlasted(server, root, contents, resumes):
    server.busy, server.fault, server.faults, server.resumes = 2, "drop", 1, resumes
    download([server.url + "file"], root / "kept", check)
    assert contents() == {"kept": CONTENT}
    assert [start > 0 for start in server.starts] == [False, resumes]


def test_refused_connection_is_reported(root):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(BadFile, match="could not be downloaded"):
            download([f"http://127.0.0.1:{closed.getsockname()[1]}/"], root / "kept", check)


def test_interruption_leaves_nothing(server, root):
    def interrupt(path):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        download([server.url + "file"], root / "kept", interrupt)
    assert not list(root.iterdir())
