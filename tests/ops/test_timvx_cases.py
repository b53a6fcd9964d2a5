"""TIM-VX's own op tests, on both backends."""

import pytest

import vx
from tests.support.timvx import load_cases, replay

pytestmark = pytest.mark.shared

REVERSED = "upstream declares the output's shape the wrong way round"
PADDING_IGNORED = "upstream's output shape leaves out output_padding"
REFUSED = {
    "Conv2d.kernel_bigger_than_input_SAME": "upstream's kernel is not in the layout that it names",
    "DeConv2d.shape_3_3_1_1_float": PADDING_IGNORED,
    "DeConv2d.shape_3_3_2_1_float_depthwise": PADDING_IGNORED,
    "DepthwiseConv.shape_2_3_2_1_float32_PaddingTest": "upstream's output lacks a row",
    "GatherElements.shape_3_2_1_float32_axis_2": "upstream's indices are out of range",
    "GatherElements.shape_3_2_1_int32_axis_1": "upstream's indices are out of range",
    "GroupedConv1d.shape_6_2_1_float_ksize_6_stride_1_group_2_no_bias_wcn_PaddingTest": (
        "upstream declares the output of SAME padding, and asks for VALID"
    ),
    "MaxpoolWithArgmax.shape_3_3_1_fp32_kernel_2_stride_2": (
        "upstream declares the output of CEILING, and asks for FLOOR"
    ),
    "OneHot.shape_2_2_out_int32_depth_3_on_2_off_0": REVERSED,
    "OneHot.shape_3_out_int32_depth_1": REVERSED,
    "OneHot.shape_3_out_int32_depth_3_on_6_off_N1": REVERSED,
    "OneHot.shape_3_out_int32_depth_4": REVERSED,
    "SpatialTransformer.DISABLED_shape_1_3_3_1_u8": "upstream's theta and output are misshapen",
}
CLAMPED_BY_THE_DRIVER = "GatherElements.shape_3_2_1_int32_axis_1"


def cases(on_emulator=False):
    """By default the emulator runs each class's first case, and with --full all of them."""
    seen = set()
    for case in load_cases():
        name, marks = case["name"], []
        classes = {op["op"] for op in case["ops"]}
        if name in REFUSED and not (on_emulator and name == CLAMPED_BY_THE_DRIVER):
            errors = (vx.GraphError, AssertionError) if on_emulator else vx.GraphError
            marks.append(pytest.mark.xfail(reason=REFUSED[name], raises=errors))
        elif not classes <= seen:
            seen |= classes
        elif on_emulator:
            marks.append(pytest.mark.slow)
        yield pytest.param(case, id=name, marks=marks)


def test_all_cases_are_here():
    assert len(load_cases()) == 275


@pytest.mark.parametrize("case", list(cases()))
def test_simulator(case):
    replay(case, "sim")


@pytest.mark.emulator
@pytest.mark.parametrize("case", list(cases(on_emulator=True)))
def test_driver(case):
    replay(case, "driver")
