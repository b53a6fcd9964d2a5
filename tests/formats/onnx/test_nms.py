import subprocess
import sys

import numpy as np
import pytest

from tests.formats.onnx.models import load, parse, reference

TEXT = """(float[2,90,4] boxes, float[2,3,90] scores) => (int64[N,3] y) {{
    y = NonMaxSuppression<center_point_box={}>(boxes, scores, most, overlap, least)
}}"""


def model(has_centres=0):
    return parse(TEXT.format(has_centres), most=[20], overlap=[0.2], least=[0.4])


@pytest.mark.parametrize("seed", range(6))
def test_the_rows_are_onnx_runtimes_and_then_unused(seed):
    random = np.random.default_rng(seed)
    inputs = [random.random(shape, np.float32) for shape in ((2, 90, 4), (2, 3, 90))]
    (wanted,), (rows,) = reference(model(seed % 2), *inputs), load(model(seed % 2))(*inputs)
    np.testing.assert_array_equal(
        rows, np.pad(wanted, [(0, 120 - len(wanted)), (0, 0)], constant_values=-1)
    )


def test_a_saved_one_opens_in_a_new_process(tmp_path):
    load(model()).save(tmp_path / "a.vx")
    code = "import sys, vx; print(vx.load(sys.argv[1]).outputs[0].shape)"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.vx"]) == b"(3, 120)\n"
