import subprocess
import sys
from hashlib import sha256
from unittest.mock import Mock

import pytest

from clrepro.data import pretrained

WEIGHTS = b"some weights"
NAME = "resnet18.a1_in1k/model.safetensors"


@pytest.fixture(autouse=True)
def hub(monkeypatch, root):
    def fetch(repository, file, local_dir):
        (local_dir / ".cache").mkdir()
        (local_dir / ".cache" / "metadata").touch()
        (local_dir / file).write_bytes(hub.content)

    hub = Mock(side_effect=fetch, content=WEIGHTS)
    monkeypatch.setattr(pretrained.huggingface_hub, "hf_hub_download", hub)
    monkeypatch.setattr(pretrained, "SHA256", sha256(WEIGHTS).hexdigest())
    monkeypatch.setenv("CLREPRO_DATA", str(root))
    return hub


def load(root):
    return pretrained.resnet18_weights()


def test_fetched_once(root, hub, contents):
    assert load(root) == load(root) == root / NAME
    assert [call.args for call in hub.mock_calls] == [
        ("timm/resnet18.a1_in1k", "model.safetensors")
    ]
    assert contents() == {NAME: WEIGHTS}


def test_failed_fetch(root, hub, refusal):
    hub.side_effect = RuntimeError("no route")
    assert f"{root / NAME} is missing and could not be downloaded: no route" in refusal(load)


def test_bad_download_is_not_kept(root, hub, refusal, spoil):
    hub.content = spoil(WEIGHTS)
    assert f"{root / NAME} is missing" in refusal(load)


def test_damaged_file_is_named_and_not_replaced(root, refusal):
    load(root).write_bytes(WEIGHTS[:-1])
    assert f"{root / NAME} is damaged" in refusal(load)


def test_torch_is_not_imported():
    script = "import sys, clrepro.data.pretrained; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
