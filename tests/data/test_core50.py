import io
from hashlib import md5
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image

from clrepro.data.sources import core50
from clrepro.data.sources.core50 import load

ZIP = "core50_128x128.zip"
OBJECTS = 10  # o10 sorts before o2 as text


def frame_name(recording, object_, frame):
    return f"core50_128x128/s{recording}/o{object_}/C_{recording:02}_{object_:02}_{frame:03}.png"


def png(colour):
    buffer = io.BytesIO()
    Image.new("RGB", (128, 128), colour).save(buffer, "png")
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name in reversed(files):
            archive.writestr(name, files[name])
    return buffer.getvalue()


# Each image's colour says which it is. Like the real clips, these differ in length.
FRAMES = [
    (recording, object_, frame)
    for recording in range(1, 12)
    for object_ in range(1, OBJECTS + 1)
    for frame in range(2 if object_ == 1 else 1)
]
FILES = {frame_name(*frame): png(frame) for frame in FRAMES}
PACKED = zipped(FILES)


@pytest.fixture(autouse=True)
def small_core50(monkeypatch, server):
    monkeypatch.setattr(core50, "URL", server.url + ZIP)
    monkeypatch.setattr(core50, "MD5", md5(PACKED).hexdigest())
    monkeypatch.setattr(core50, "OBJECTS", OBJECTS)
    monkeypatch.setattr(core50, "IMAGES", len(FILES))


@pytest.fixture(params=["zip", "folder"])
def write(request, root):
    def write(files):
        for name, content in ({ZIP: zipped(files)} if request.param == "zip" else files).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)

    return write


def assert_published(arrays):
    for images, labels, is_test in ((*arrays[:2], False), (*arrays[2:], True)):
        frames = np.array([frame for frame in FRAMES if (frame[0] in (3, 7, 10)) == is_test])
        expected = np.tile(frames.astype(np.uint8)[..., None, None], (84, 84))
        np.testing.assert_array_equal(images, expected, strict=True)
        np.testing.assert_array_equal(labels, frames[:, 1].astype(np.int64) - 1, strict=True)


def test_local_copy_is_read_in_order_without_writing(root, write, contents):
    write(FILES)
    before = contents()
    assert_published(load(root))
    assert contents() == before


def test_strays_and_upper_case_extensions_change_nothing(root, write):
    strays = [
        "core50_128x128/.DS_Store",
        "core50_128x128/s1/Thumbs.db",
        "core50_128x128/s1/o1/._C_01_01_000.png",
        "__MACOSX/core50_128x128/s1/o1/._C_01_01_000.png",
    ]
    write({n.replace(".png", ".PNG"): c for n, c in FILES.items()} | dict.fromkeys(strays, b"x"))
    assert_published(load(root))


def test_downloaded_once_and_not_unpacked(root, server, contents):
    server.files[ZIP] = PACKED
    assert_published(load(root))
    assert_published(load(root))
    assert server.requested == [ZIP]
    assert contents() == {ZIP: PACKED}


def test_dead_link(refusal):
    assert f"{ZIP} is missing" in refusal(load)


def test_bad_download_is_not_kept(server, refusal, spoil):
    server.files[ZIP] = spoil(PACKED)
    assert f"{ZIP} is missing" in refusal(load)


def test_damaged_zip_is_named_and_not_replaced(root, server, refusal, spoil):
    server.files[ZIP] = PACKED
    (root / ZIP).write_bytes(spoil(PACKED))
    assert refusal(load).startswith(f"{root / ZIP} ")


@pytest.mark.parametrize(
    ("absent", "fault"),
    [
        ("/s7/", "has no images in s7/o1"),
        ("/s4/o9/", "has no images in s4/o9"),
        ("C_01_01_001", "holds 120 images, not 121 (s1/o1 has the fewest, 1)"),
    ],
)
def test_incomplete_copy_is_refused(write, refusal, absent, fault):
    write({name: content for name, content in FILES.items() if absent not in name})
    assert fault in refusal(load)


def test_unreadable_image_is_named(write, refusal, spoil):
    name = frame_name(1, 2, 0)
    write(FILES | {name: spoil(FILES[name])})
    assert f"{name} cannot be read as an image" in refusal(load)
