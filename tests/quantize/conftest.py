import pytest

from tests.analysis.conftest import cli
from tests.quantize import models

__all__ = ["cli"]


@pytest.fixture(scope="session")
def mobile(tmp_path_factory):
    return models.mobile(tmp_path_factory.mktemp("models") / "mobile.onnx")


@pytest.fixture(scope="session")
def detector(tmp_path_factory):
    return models.detector(tmp_path_factory.mktemp("models") / "detector.onnx")
