"""A published result from a real NPU that vx can be held against.

NXP's Machine Learning User's Guide (LF6.1.22) prints the five best scores that TFLite's C++
`label_image` gives for MobileNet v1 on an i.MX 8M Plus. It is one model, one picture and one chip.
"""

import numpy as np
import pytest
from PIL import Image

import vx
from tests.formats.tflite.writer import Writer, run_tflite
from tests.support.paths import SHARED

pytestmark = pytest.mark.shared
MODEL = SHARED / "silicon" / "mobilenet_v1_1.0_224_quant.tflite"
CLASSES = [653, 907, 458, 466, 835]
ON_THE_NPU = [196, 27, 5, 3, 2]
ON_THE_CPU = [199, 27, 4, 3, 2]


@pytest.fixture(scope="module")
def picture():
    """As `label_image` makes it: TFLite's usual float32 resize, then truncated.

    The reference kernel sums in another order, which changes 80 values and the best score.
    """
    with Image.open(SHARED / "silicon" / "grace_hopper.bmp") as image:
        pixels = np.asarray(image.convert("RGB"), np.float32)[None]
    writer = Writer()
    inputs = [writer.input(pixels.shape), writer.constant(np.int32([224, 224]))]
    resize = writer.finish(writer.op("RESIZE_BILINEAR", inputs, writer.tensor((1, 224, 224, 3))))
    ((resized,),) = run_tflite(resize, [pixels], kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    return resized.astype(np.uint8)


def assert_best_are(scores, expected):
    scores = scores.ravel()
    assert scores[CLASSES].tolist() == expected
    assert np.delete(scores, CLASSES).max() <= expected[-1]


def test_the_picture_gives_tflite_the_scores_of_the_boards_cpu(picture):
    """The guide has these too, so the NPU's scores are not simply TFLite's."""
    ((scores,),) = run_tflite(MODEL.read_bytes(), [picture])
    assert_best_are(scores, ON_THE_CPU)


@pytest.mark.parametrize(
    "backend", ["sim", pytest.param("driver", marks=[pytest.mark.emulator, pytest.mark.slow])]
)
def test_vx_gives_the_scores_of_the_boards_npu(picture, backend):
    with vx.load(MODEL, backend, "imx8mp") as model:
        assert_best_are(model(picture)[0], ON_THE_NPU)
