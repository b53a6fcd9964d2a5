"""Annotations as labelling tools save them score as clean ones do, or name their fault."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import vx
from tests.support.ssh import wait_until
from tests.vision import heads
from tests.vision.test_commands import annotations, files
from vx._data.dataset import find_classes
from vx.ffi._remote import _descendants

__all__ = ["files"]


def score(document, encoding="utf-8", model="yolo.vx", **options):
    Path("truth.json").write_text(json.dumps(document, indent=1), encoding, newline="\r\n")
    detector = vx.vision.Detector(model)
    return vx.vision.evaluate(detector, "images", annotations="truth.json", jobs=1, **options)[
        "map"
    ]


def sized():
    document = annotations()
    for image in document["images"]:
        image.update(width=96 * image["id"], height=64 * image["id"])
    return document


def renamed(pattern):
    document = sized()
    for image in document["images"]:
        image["file_name"] = pattern.format(image["file_name"])
    return document


@pytest.mark.parametrize(
    "name", ["images\\{}", "C:\\Users\\me\\{}", "/data/upload/7/{}", "../images/{}", "./{}"]
)
def test_the_folders_of_another_machine(name):
    assert score(renamed(name)) == score(sized())


def test_what_exporters_and_windows_add():
    document = sized()
    document["categories"].insert(0, {"id": 0, "name": "my-project", "supercategory": "none"})
    for image in document["images"]:
        image["id"] = f"frame-{image['id']}"
    for box in document["annotations"]:
        box.update(image_id=f"frame-{box['image_id']}", category_id=float(box["category_id"]))
        box.update(area=None, iscrowd=None, bbox=list(map(str, box["bbox"])))
    shutil.copytree("images", "images/__MACOSX")
    assert score(document, "utf-8-sig") == score(document, "utf-16") == score(sized())


def test_a_classifiers_folders_skip_what_macos_zips():
    for name in ("a", "b", "__MACOSX"):
        Path("images", name).mkdir()
    assert list(find_classes(Path("images"), 2, None).values()) == [0, 1]


def test_two_files_of_one_name():
    document, clean = sized(), score(sized())
    for number, folder in ((1, "day"), (2, "night")):
        Path("images", folder).mkdir()
        Path(f"images/{number}.png").rename(f"images/{folder}/a.png")
        document["images"][number - 1]["file_name"] = f"D:\\set\\{folder}\\a.png"
    assert score(document) == clean
    document["images"][0]["file_name"] = "a.png"
    with pytest.raises(vx.Error, match=r"'a\.png' could be images/"):
        score(document)
    shutil.rmtree("images/day")
    with pytest.raises(vx.Error, match="would both be"):
        score(document)


@pytest.mark.parametrize("turn", range(2, 9))
@pytest.mark.parametrize("as_stored", [False, True])
def test_exif_never_parts_a_picture_from_its_boxes(turn, as_stored):
    document = sized()
    for box in document["annotations"]:
        box["bbox"] = np.round(box["bbox"]).astype(int).tolist()
    clean = score(document)
    for image, own in zip(document["images"], (6, turn, 1), strict=True):
        size = (image["width"], image["height"])[:: -1 if own > 4 else 1]
        (exif := Image.Exif())[274] = own
        Image.new("RGB", size).save(f"images/{image['file_name']}", exif=exif)
        # Pillow tells where each stored pixel is shown.
        numbered = Image.fromarray(np.arange(np.prod(size), dtype=np.int32).reshape(size[::-1]))
        numbered.info["exif"] = exif.tobytes()
        shown = np.asarray(ImageOps.exif_transpose(numbered))
        for box in document["annotations"] if as_stored else ():
            if box["image_id"] == image["id"]:
                left, top, width, height = box["bbox"]
                rows, columns = np.divmod(shown[top : top + height, left : left + width], size[0])
                extent = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
                box["bbox"] = list(map(int, extent))
                image.update(width=size[0], height=size[1])
    assert score(document) == clean


def test_what_would_give_a_wrong_score_is_an_error():
    unit = sized()
    for box in unit["annotations"]:
        box["bbox"] = [0.1, 0.1, 0.5, 0.5]
    with pytest.raises(vx.Error, match="run from 0 to 1"):
        score(unit)
    heads.planted(heads.yolov8()).save("unnamed.vx")
    with pytest.raises(vx.Error, match="does not name its classes; give --labels"):
        score(sized(), model="unnamed.vx")
    Image.new("RGB", (96, 64)).save("images/3.png")
    with pytest.raises(vx.Error, match="is 96x64, and was labelled at 288x192"):
        score(sized())
    with pytest.raises(vx.Error, match="lies outside it"):
        score(annotations())
    Path("images/3.png").unlink()
    with pytest.raises(vx.Error, match=r"lacks 1 of the 3 pictures, such as '3\.png'.*--subset"):
        score(sized())
    assert 0.2 < score(sized(), subset=True) < 0.9
    Path("images/2.png").write_bytes(Path("images/2.png").read_bytes()[:60])
    with pytest.raises(vx.Error, match=r"2\.png: .*truncated"):
        score(sized(), subset=True)
    (exif := Image.Exif())[274] = 3
    Image.new("RGB", (192, 128)).save("images/2.png", exif=exif)
    with pytest.raises(vx.Error, match="turned by its EXIF"):
        score(sized(), subset=True)


def test_the_workers_end_with_the_command():
    Image.new("RGB", (2000, 2000)).save("images/1.png")
    for number in range(2000):
        Path(f"images/copy{number}.png").symlink_to("1.png")
    arguments = ["eval", "yolo.vx", "images", "--against", "yolo.vx", "--jobs", "2"]
    command = [sys.executable, "-m", "vx", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        wait_until(lambda: len(_descendants(process.pid)) >= 3)  # with the resource tracker
        process.send_signal(signal.SIGTERM)
        assert process.communicate(timeout=30)[0] == b""  # each of them held the pipe open
