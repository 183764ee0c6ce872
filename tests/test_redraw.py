import itertools
import sys

import pytest
from PIL import Image

from clrepro.data.sources.images import read_images


@pytest.mark.parametrize(("terminal", "drawings"), [(True, range(50, 200)), (False, range(2, 10))])
def test_a_log_gets_few_drawings_of_a_bar(terminal, drawings, tmp_path, monkeypatch, capsys):
    Image.new("RGB", (2, 2)).save(file := tmp_path / "image.png")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr("tqdm.std.time", itertools.count().__next__)  # a second at every look
    read_images([file] * 100, 2, "photos")
    drawn = capsys.readouterr().err
    assert drawn.count("Reading photos") in drawings
    assert " images/s" in drawn
