import functools

import cv2
import numpy as np
import pytest
from PIL import Image

import vx
from tests.vision import heads
from tests.vision.heads import ANCHORS, BOXES, HEIGHT, POINTS, WIDTH, planted
from vx._core.metadata import Metadata
from vx.ops._suppression import suppress
from vx.vision import Camera, Detector

SIZE = (WIDTH, HEIGHT)
BLANK = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
NAMED = Metadata(tuple("abcdefg"), "detect")


def nchw(levels):
    return [grid.transpose(0, 3, 1, 2) for grid in levels]


def parted(levels, *ends):
    return [part for grid in levels for part in np.split(grid, ends, axis=3)]


V5_CUT = {"family": "yolov5", "anchors": ANCHORS.ravel()}
FORMS = {
    "v8 in pixels": ([heads.yolov8()], {}),
    "v8 from 0 to 1": ([heads.yolov8(SIZE)], {}),
    "v8 before its Concat": (np.split(heads.yolov8(), [4], axis=1)[::-1], {}),
    "v8 transposed": ([heads.yolov8().transpose(0, 2, 1)], {"family": "yolo11"}),
    "v8 cut": (heads.distances(16), {"family": "yolov8"}),
    "v8 cut in parts": (nchw(parted(heads.distances(16), 64)), {}),
    "26": ([heads.selected()], {"family": "yolo26"}),
    "26 from 0 to 1": ([heads.selected(SIZE)], {"family": "yolo26"}),
    "26 cut": (parted(heads.distances(1), 4), {}),
    "v5 in pixels": ([heads.yolov5()], {}),
    "v5 from 0 to 1": ([heads.yolov5(SIZE)], {}),
    "v5 cut, 5 axes": ([grid[None] for grid in heads.yolov5_cut()], V5_CUT),
    "v5 cut, NHWC": ([np.concatenate(grid, -1)[None] for grid in heads.yolov5_cut()], V5_CUT),
    "v5 cut, NCHW": (nchw(np.concatenate(grid, -1)[None] for grid in heads.yolov5_cut()), V5_CUT),
    "darknet": (
        [np.concatenate(grid, -1)[None] for grid in heads.darknet()],
        V5_CUT | {"family": "darknet"},
    ),
    "26 with a row for each cell": ([heads.selected()[:, :126]], {"family": "yolo26"}),
    "x": ([heads.table(heads.yolox())], {"family": "yolox"}),
    "x decoded": ([heads.table(heads.yolox(decoded=True))], {"family": "yolox"}),
    "x cut": (nchw(parted(heads.yolox(squash=heads.logit), 4, 5)), {}),
}


def check(found, boxes=BOXES, pixels=0.01, points=0.001):
    assert [each.index for each in found] == [2, 5]
    np.testing.assert_allclose([each.box for each in found], boxes, atol=pixels)
    np.testing.assert_allclose([each.score for each in found], [0.9, 0.6], atol=points)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_planted_objects(form):
    outputs, options = FORMS[form]
    check(Detector(planted(*outputs), **options)(BLANK))


@pytest.mark.parametrize("form", ["v8 from 0 to 1", "v5 from 0 to 1", "v8 cut", "v5 cut, NHWC"])
def test_stored_integers(form):
    outputs, options = FORMS[form]
    check(Detector(planted(*outputs, dtype="int8"), **options)(BLANK), pixels=1, points=0.015)


def test_ssd_whole_and_cut_agree_with_the_op():
    random = np.random.default_rng(0)
    shifts = random.normal(size=(1, 50, 4)).astype(np.float32)
    logits = random.normal(-3, 1.5, (1, 50, 6)).astype(np.float32)
    anchors = random.uniform((0.3, 0.3, 0.1, 0.1), (0.7, 0.7, 0.3, 0.3), (50, 4)).astype(np.float32)
    whole = planted(shifts[:, :1])
    constants = map(whole.create_constant, (shifts, 1 / (1 + np.exp(-logits)), anchors))
    for y in vx.ops.DetectionPostProcess(5, 50, 0.1, 1.0)(*constants):
        whole.mark_output(y)
    wanted = Detector(whole)(BLANK)
    found = Detector(planted(logits, shifts), family="ssd", anchors=anchors, overlap=1)(BLANK)
    assert len(wanted) > 5
    assert [each.index for each in found] == [each.index for each in wanted]
    np.testing.assert_allclose([d.box for d in found], [d.box for d in wanted], atol=1e-3)


@pytest.mark.parametrize(
    "outputs",
    [
        [heads.yolov8(pose=True)],
        [heads.yolov8(SIZE, pose=True)],
        parted(heads.distances(16, pose=True), 64, 71),
    ],
)
def test_keypoints(outputs):
    found = Detector(planted(*outputs, metadata=Metadata(task="pose", keypoints=(2, 3))))(BLANK)
    check(found)
    np.testing.assert_allclose([each.keypoints for each in found], POINTS[:2], atol=0.01)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_a_mask_is_its_prototype_inside_its_box(axes):
    prototypes = -np.ones((1, HEIGHT // 4, WIDTH // 4, 3), np.float32)
    prototypes[0, :, :8, 0] = prototypes[0, 10:, :, 1] = 1
    picture = np.zeros((2 * HEIGHT, 2 * WIDTH, 3), np.uint8)
    found = Detector(planted(heads.yolov8(masks=3), prototypes.transpose(axes)))(picture)
    wanted = np.zeros((2, *picture.shape[:2]), bool)
    wanted[0, 36:76, 36:64] = wanted[1, 80:112, 110:170] = True
    np.testing.assert_array_equal([each.mask for each in found], wanted)
    assert vx.vision.draw(picture, found).getpixel((60, 70)) != (0, 0, 0)


@pytest.mark.parametrize(
    ("fit", "wanted"),
    [
        ("letterbox", (BOXES - (16, 0, 16, 0)).clip(0, 64) * 4),
        ("corner", BOXES.clip(0, 64) * 4),
        ("stretch", BOXES * (256 / 96, 4, 256 / 96, 4)),
        ("crop", BOXES * (256 / 96, 172 / 64, 256 / 96, 172 / 64) + (0, 42, 0, 42)),
    ],
)
def test_boxes_are_in_the_pixels_of_the_picture_or_the_frame(fit, wanted):
    model = planted(heads.yolov8())
    check(Detector(model, fit=fit)(Image.new("L", (256, 256))), wanted)
    check(Detector(model, Camera("nv12", 256, 256), fit=fit)(bytes(256 * 384)), wanted)


@pytest.mark.parametrize("form", FORMS)
def test_no_detections_is_an_empty_list(form):
    outputs, options = FORMS[form]
    assert Detector(planted(*outputs), threshold=0.95, **options)(BLANK) == []


@pytest.mark.parametrize(
    ("outputs", "options", "asked"),
    [
        ([heads.table(heads.yolox())], {}, "--family.*yolox, yolov8"),
        ([heads.selected()], {}, "--family yolo26"),
        (heads.distances(16), {}, "--family"),
        ([np.zeros((1, 56, 126))], {}, "--keypoints 0 or 17"),
        (FORMS["v5 cut, NHWC"][0], {"family": "yolov5"}, "18 numbers .--anchors"),
        ([np.zeros((1, 10))], {}, r"\(1, 10\), are not those of a YOLO or an SSD"),
        ([heads.yolov8()], {"family": "yolov5"}, "not those of yolov5"),
        ([heads.yolov8()], {"family": "yolo9000"}, "no family 'yolo9000'"),
        ([heads.yolov8()], {"threshold": 25}, "from 0 to 1"),
        ([heads.yolov8()], {"labels": ["cat"]}, "name 1 classes but the model scores 7"),
    ],
)
def test_what_is_unclear_is_asked_for(outputs, options, asked):
    with pytest.raises(vx.Error, match=asked):
        Detector(planted(*outputs), **options)


def test_metadata_settles_the_family_and_names_the_classes():
    for output, metadata in (
        (heads.yolov8().transpose(0, 2, 1), NAMED),
        (heads.selected(), Metadata(NAMED.labels, end_to_end=True)),
        (heads.selected()[:, :126], Metadata(NAMED.labels, "detect", end_to_end=True)),
    ):
        assert [d.label for d in Detector(planted(output, metadata=metadata))(BLANK)] == ["c", "f"]


def test_a_saved_detector_knows_its_camera_and_labels(tmp_path):
    camera = Camera("yuyv", 192, 128)
    Detector(planted(heads.yolov8(), metadata=NAMED), camera).graph.save(tmp_path / "a.vx")
    with Detector(tmp_path / "a.vx") as detector:
        found = detector.decode(detector.infer(np.zeros(camera.shape, np.uint8)))
        check(found, BOXES * 2)
        assert (detector.camera, found[0].label) == (camera, "c")
        with pytest.raises(vx.GraphError, match=r"yuyv:192x128 is 49152 bytes.*is 100 bytes"):
            detector(bytes(100))
    with pytest.raises(vx.Error, match="rgb:192x128, but the model was saved with yuyv"):
        Detector(tmp_path / "a.vx", Camera("rgb", 192, 128))


@pytest.mark.parametrize("seed", range(10))
def test_suppression_equals_opencv(seed):
    random = np.random.default_rng(seed)
    boxes = random.uniform((0, 0, 5, 5), (100, 100, 60, 60), (random.integers(1, 400), 4))
    scores, classes = random.random(len(boxes), np.float32), random.integers(0, 3, len(boxes))
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    wanted = cv2.dnn.NMSBoxesBatched(boxes, scores, classes, 0, 0.4)
    np.testing.assert_array_equal(suppress(corners, scores, 0.4, 1000, classes), wanted)


def test_yolox_is_told_by_its_head_and_quantized_with_its_own_defaults(tmp_path):
    graph, random = vx.Context().create_graph(), np.random.default_rng(0)
    x = graph.create_tensor(vx.TensorSpec("float32", (64, 64, 3, 1), "input"), name="x")
    levels = []
    for stride in (8, 16, 32):
        kernels = (random.normal(0, 1e-3, (n, 3, 1, 1)).astype("f4") for n in (4, 1, 3))
        conv = functools.partial(vx.ops.Conv2d, stride=(stride, stride))
        box, *logits = (conv()(x, graph.create_constant(k), None) for k in kernels)
        joined = vx.ops.Concat(2)(box, *(vx.ops.Sigmoid()(y) for y in logits))
        levels.append(vx.ops.Reshape(((64 // stride) ** 2, 8, 1))(joined))
    graph.mark_output(vx.ops.Transpose((1, 0, 2))(vx.ops.Concat(0)(*levels)))
    for number in range(8):
        Image.fromarray(random.integers(0, 256, (48, 64, 3), np.uint8)).save(
            tmp_path / f"{number}.png"
        )
    own = {"mean": [0], "std": [1], "fit": "corner", "bgr": True, "camera": None}
    assert vx.inspect(vx.quantize(graph, tmp_path))["preprocessing"] == {"x": own}


def test_a_detector_of_unknown_family_is_saved_without_a_fit(tmp_path):
    for number in range(4):
        Image.new("RGB", (8, 8), (number,) * 3).save(tmp_path / f"{number}.png")
    graph = vx.quantize(heads.planted(heads.selected()), tmp_path)
    assert [recipe["fit"] for recipe in vx.inspect(graph)["preprocessing"].values()] == [None]
