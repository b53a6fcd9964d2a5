"""Find the pictures that annotations name, and check that their boxes lie on those pixels."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL import ExifTags, Image

from vx._core.errors import Error, blame
from vx._core.types import Array
from vx._data.dataset import files_in
from vx._data.fitting import Size
from vx._data.pictures import reading
from vx.vision._coco import Annotations, Entry

_SLACK = 0.1  # of a picture's side, by which a box may overhang


def find_pictures(given: Annotations, folder: Path, subset: bool) -> dict[int, Path]:
    """By their places. A name may have any folders in front, as on the machine that wrote it."""
    by_name: defaultdict[str, dict[tuple[str, ...], Path]] = defaultdict(dict)
    for path in files_in(folder):
        parts = _parts(str(path.relative_to(folder)))
        by_name[parts[-1]][parts] = path
    folders = {parts[-2:-1] for files in by_name.values() for parts in files}
    wanted = [_parts(picture.name) for picture in given.pictures]
    found: dict[Path, int] = {}
    missing = []
    for place, (picture, parts) in enumerate(zip(given.pictures, wanted, strict=True)):
        files = by_name[parts[-1]]
        shared = {own: _common_end(own, parts) for own in files}
        best = [own for own, count in shared.items() if count == max(shared.values())]
        best = [own for own in best if len(own) == shared[own]] or best
        # Where its own folder is there, a file of that name in another is another picture.
        if not best or (len(parts) > 1 and parts[-2:-1] in folders and shared[best[0]] == 1):
            missing.append(picture.name)
        elif len(best) > 1:
            raise Error(
                f"{picture.name!r} could be {files[best[0]]} or {files[best[1]]}; "
                "give the folder that holds only the annotations' pictures"
            )
        elif (other := found.setdefault(files[best[0]], place)) != place:
            raise Error(
                f"{given.pictures[other].name!r} and {picture.name!r} would both be "
                f"{files[best[0]]}; keep the pictures in the folders that the annotations name"
            )
    if missing and not (subset and found):
        raise Error(
            f"{folder} lacks {len(missing)} of the {len(wanted)} pictures, such as {missing[0]!r}; "
            "give the folder that has them, or --subset to score the rest"
        )
    return {place: path for path, place in found.items()}


def _parts(name: str) -> tuple[str, ...]:
    return PureWindowsPath(unicodedata.normalize("NFC", name)).parts or ("",)


def _common_end(a: Sequence[str], b: Sequence[str]) -> int:
    same = [x == y for x, y in zip(reversed(a), reversed(b), strict=False)]
    return [*same, False].index(False)


def upright_objects(
    given: Annotations, paths: Mapping[int, Path], frame: Size | None
) -> list[Entry]:
    """The objects in those pictures, as they are shown. `frame` is a camera's size."""
    stored = {place: (frame, 1) if frame else _header(path) for place, path in paths.items()}
    as_stored = Counter[bool]()
    for place, (size, turn) in stored.items():
        labelled, shown = given.pictures[place].size, size[::-1] if turn > 4 else size
        if labelled and labelled not in (size, shown):
            raise Error(
                f"{paths[place]} is {shown[0]}x{shown[1]}, and was labelled at "
                f"{labelled[0]}x{labelled[1]}; give the pictures as they were labelled"
            )
        if labelled and size != shown:
            as_stored[labelled == size] += 1
    objects = []
    for entry in (entry for entry in given.objects if entry["image_id"] in paths):
        path, (size, turn) = paths[entry["image_id"]], stored[entry["image_id"]]
        labelled = given.pictures[entry["image_id"]].size
        is_told = labelled and turn > 4 and size[0] != size[1]
        if turn > 1 and not is_told and len(as_stored) != 1:
            raise Error(
                f"{path} is turned by its EXIF, and the annotations do not say whether its boxes "
                "are; save it without that tag, the way up that it was labelled"
            )
        is_turned = turn > 1 and (labelled == size if is_told else True in as_stored)
        corners = np.cumsum(np.reshape(entry["bbox"], (2, 2)), 0)
        shown = size[::-1] if turn > 4 else size
        corners = _turned(corners, size, turn) if is_turned else corners
        if (corners.mean(0) > np.multiply(shown, 1 + _SLACK)).any():
            raise Error(
                f"{path} is {shown[0]}x{shown[1]}, and the box {entry['bbox']} lies outside it; "
                "give the pictures as they were labelled"
            )
        box = [*corners[0], *corners[1] - corners[0]] if is_turned else entry["bbox"]
        objects.append(entry | {"bbox": box})
    if objects and max(max(entry["bbox"]) for entry in objects) <= 1:
        raise Error("the annotations' boxes run from 0 to 1; give them in pixels, as COCO does")
    return objects


def _header(path: Path) -> tuple[Size, int]:
    """The size that it is stored in, and EXIF's orientation."""
    with blame(path), reading(), Image.open(path) as image:
        turn = image.getexif().get(ExifTags.Base.Orientation, 1)
        return image.size, turn if turn in range(1, 9) else 1


def _turned(corners: Array, size: Size, turn: int) -> Array:
    is_flipped = turn in (2, 3, 7, 8), turn in (3, 4, 6, 7)
    flipped = np.sort(np.where(is_flipped, np.subtract(size, corners), corners), 0)
    return flipped[:, ::-1] if turn > 4 else flipped
