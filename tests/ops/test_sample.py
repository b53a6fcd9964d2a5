"""Sampling and regions of interest: agreement with ovxlib, and refusals."""

import numpy as np
import pytest

import vx
from tests.cases.sample import warp
from tests.support.build import add_input, run_op
from tests.support.case import Case, In, Trial
from vx import ops


class OvxlibTransformer(vx.DirectMapOp):
    kind, member = "SPATIAL_TRANSFORMER", "spatial_transformer"

    align_corners: bool

    def infer(self, x, theta):
        return (4, 5, *x.shape[2:])

    def nn_param(self):
        return {"output_W": 4, "output_H": 5, "align_corners": self.align_corners}


@pytest.mark.emulator
@pytest.mark.slow
@pytest.mark.parametrize("inset", [0, 1])
def test_the_reference_for_spatial_transformer_is_what_ovxlib_computes(inset):
    inputs = [(1, 3, 6, 8), In(data=[[0.6, 0.2, 0.1, -0.1, 0.7, 0.15]])]
    case = Case(
        OvxlibTransformer(bool(inset)), inputs, lambda x, theta: warp(x, theta, 5, 4, inset)
    )
    assert Trial(case, "float16").run("driver")


def test_roi_pool_rounds_corners_to_even(backend):
    x = np.arange(8, dtype=np.float32).reshape(1, 1, 1, 8)
    rois = np.float32([[0, 0, 0, 2.5, 0], [0, 0, 0, 3.5, 0]])
    y = run_op(ops.RoiPool("max", 1, [1, 1]), x, rois, backend=backend)
    assert y.ravel().tolist() == [2, 4]


def test_roi_pool_refuses_computed_regions(graph):
    rois = ops.Relu()(add_input(graph, (5, 2)))
    graph.mark_output(ops.RoiPool("max", 1, [1, 1])(add_input(graph, (4, 4, 1, 1)), rois))
    with pytest.raises(vx.UnsupportedError, match="a constant or a float32 graph input"):
        graph.compile()


def test_a_region_of_a_missing_image_is_an_error():
    x, rois = np.ones((2, 1, 4, 4), np.float32), np.float32([[0, 0, 2, 2]])
    with pytest.raises(vx.GraphError, match="outside the batch; give 0 to 1"):
        run_op(ops.RoiAlign(1, 1, 1, 1), x, rois, np.int32([2]))


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        (ops.GridSample(), [(2, 3, 3, 1)], r"give \(2, Wo, Ho, 2\)"),
        (ops.GridSample("area"), [(2, 3, 3, 2)], "give BILINEAR or NEAREST_NEIGHBOR"),
        (ops.GridSample(padding_mode="symmetric"), [(2, 3, 3, 2)], "CONSTANT, EDGE or REFLECT"),
        (ops.SpatialTransformer(3, 3), [], r"bind 'theta' of shape \(6, 2\)"),
        (ops.RoiAlign(2, 2, 1, 1), [(5, 3), (3,)], r"give \(4, R\)"),
        (ops.RoiAlign(2, 2, 1, 1), [(4, 3), (3,)], r"give int32 of shape \(3,\)"),
        (ops.RoiPool("avg", 1, [2, 2]), [(5, 3)], "give MAX"),
        (ops.RoiPool("max", 0, [2, 2]), [(5, 3)], "scale is 0.0"),
        (ops.TinyYolov4Postprocess(), [(1,)] * 3, r"give \(13, 13, 255, 1\)"),
    ],
)
def test_misfits_are_named(op, shapes, message, graph):
    with pytest.raises(vx.GraphError, match=message):
        op(*(add_input(graph, shape) for shape in [(5, 4, 3, 2), *shapes]))
