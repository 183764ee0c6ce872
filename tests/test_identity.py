"""A run's key changes with all that can change its numbers, and with nothing else."""

import json
import os
import subprocess
import sys

import pytest
from helpers import REPOSITORY, copy_project, tiny

import clrepro
from clrepro import UserError, metrics
from clrepro.data import prepare
from clrepro.files import read_json, write_json
from clrepro.fingerprint import checksum, digest
from clrepro.records import read_record
from clrepro.runs import local
from clrepro.runs.identity import SEAL, seal
from clrepro.runs.store import Store

PLUGIN = """
from clrepro import Method

class Mine(Method):
    def update(self, batch):
        from helper import RATE
        self.model.step(batch, RATE)
"""


def test_the_seal_is_of_this_code_and_these_protocols(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    assert read_json(SEAL) == seal(), "once published records still verify, run `make seal`"


@pytest.mark.parametrize(
    ("edited", "same"),
    [
        (
            '"""Doc."""\ntitle = "B"\ndef f(x):  # why\n  if x:\n    raise E("b")\n  return (x+1)',
            True,
        ),
        ('title = "A"\ndef f(x):\n log.warning("hm")\n if x: raise E("a")\n return x + 1', True),
        ('title = "A"\ndef f(x):\n if x: raise E("a")\n return x + 1.0', False),
        ('title = "A"\ndef f(x):\n if not x: raise E("a")\n return x + 1', False),
        ('title = "A"\ndef f(x):\n if x: raise E("a")\n return x + None', False),
    ],
)
def test_wording_is_not_code(edited, same):
    original = 'title = "A"\ndef f(x):\n if x: raise E("a")\n return x + 1'
    assert (digest({0: edited.encode()}) == digest({0: original.encode()})) == same


def test_an_edit_changes_the_keys_of_just_the_methods_that_use_the_file(tmp_path):
    code = """if True:
        import json, sys
        from clrepro import fingerprint as f
        from clrepro.data.prepare import converter
        from clrepro.runs import identity
        def digests():
            f._as_imported.cache_clear(), identity._ours.cache_clear()
            own = {"own": converter("own/x", "paper")}
            return own | {name: identity.code_digest(name) for name in identity.BUILT_IN}
        for name in sys.argv[1:]:
            before = digests()
            with (f.PACKAGE / name).open("a") as file:
                file.write("EDITED = True\\n")
            print(json.dumps([key for key, value in digests().items() if value != before[key]]))
    """
    every = set(read_json(SEAL)["code"]) - {
        path.stem.replace("_", "-") for path in REPOSITORY.glob("plugins/methods/*")
    }
    expected = {
        "methods/gem.py": {"gem"},
        "methods/er.py": {"er", "mer"},
        "models/calibration.py": {"nccl"},
        "data/sources/own.py": {"own"},
        "report/style.py": set(),
        "runs/slurm.py": set(),
        "runs/compute.py": every,
        "runs/devices.py": every,
        "models/fast/mlp.py": every,
    }
    env = os.environ | {"PYTHONPATH": str(copy_project(tmp_path, "src") / "src")}
    lines = subprocess.check_output([sys.executable, "-c", code, *expected], env=env).splitlines()
    assert dict(zip(expected, (set(json.loads(line)) for line in lines), strict=True)) == expected


def test_an_edited_converter_converts_again(tmp_path, monkeypatch):
    prepare.prepare("mnist", "demo", tmp_path / "m")
    monkeypatch.setattr(prepare, "converter", lambda *_: "edited")
    assert prepare.prepare("mnist", "demo", tmp_path / "m")["converter"] == "edited"


@pytest.fixture
def helper(tmp_path, monkeypatch):
    folder = tmp_path / "plugins" / "methods"
    folder.mkdir(parents=True)
    (folder / "mine.py").write_text(PLUGIN)
    (folder / "helper.py").write_text("RATE = 0.1")
    monkeypatch.chdir(tmp_path)
    return folder / "helper.py"


def test_a_helper_beside_a_plugin_is_imported_and_part_of_the_key(helper):
    def record():
        return clrepro.run("pmnist", "mine", tasks=1)[0]

    first = record()
    helper.write_text("RATE = 0.1  # a comment")
    assert record() == first
    helper.write_text("RATE = 0.0")
    assert record()["accuracy"][0][0] < 0.2 < first["accuracy"][0][0]
    assert record()["provenance"]["code"] != first["provenance"]["code"]


def test_an_edit_during_a_sweep_stores_nothing_under_the_old_key(helper):
    entry = Store().entry(tiny("mine", samples=500))
    helper.write_text("RATE = 0.0")
    assert "its code was edited after the runs had begun" in local.attempt(entry, "cpu")
    helper.write_text("RATE = 0.1")
    assert local.attempt(entry, "cpu") == ""
    assert entry.record()["accuracy"][0][0] > 0.3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "Upgrade clrepro"),
        ({"accuracy": [[62.0], [62, 62], [62, 62, 62]]}, "less than or equal to 1"),
        ({"accuracy": [[0.5]]}, "not the matrix of 3 finished tasks"),
        ({"status": "diverged"}, "status and diverged disagree"),
    ],
)
def test_a_record_that_cannot_be_right_is_never_served(changes, message):
    spec = tiny("single")
    (good,) = clrepro.run("pmnist", "single", **spec.settings)
    file, bad = Store().entry(spec).folder / "record.json", good | changes
    write_json(file, bad | {"checksum": checksum(bad)})
    with pytest.raises(UserError, match=message):
        read_record(file)
    if "format" in changes:
        with pytest.raises(UserError, match=message):
            clrepro.run("pmnist", "single", **spec.settings)
    else:
        assert clrepro.run("pmnist", "single", **spec.settings)[0]["accuracy"] == good["accuracy"]


def test_a_diverged_run_has_no_average_accuracy():
    (record,) = clrepro.run("pmnist", "oewc", **tiny("oewc", alpha=1e30).settings)
    assert len(record["accuracy"]) == 1
    assert str(metrics.average_accuracy(record["accuracy"])) == "nan"
    assert str(metrics.average_accuracy(json.loads(json.dumps(record)))) == "nan"
