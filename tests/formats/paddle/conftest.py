import shutil
import tarfile

import pytest

from tests.formats.paddle.exports import ARCHIVES


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    """A folder in which `paddle2/pad` is the case "pad" as Paddle 2 exported it."""
    root = tmp_path_factory.mktemp("paddle")
    for version, path in ARCHIVES.items():
        with tarfile.open(path) as archive:
            archive.extractall(root / version, filter="data")
    return root


@pytest.fixture
def copy_of(exports, tmp_path):
    return lambda case: shutil.copytree(exports / case, tmp_path / case.replace("/", "-"))
