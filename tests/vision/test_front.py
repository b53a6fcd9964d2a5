"""A camera's preprocessing, against OpenCV's."""

import cv2
import numpy as np
import pytest
from PIL import Image

import vx
from vx._core.graph import with_metadata
from vx._core.metadata import Metadata
from vx._data.fitting import resize
from vx.vision import Camera, with_camera

IMAGENET = {"mean": (123.7, 116.3, 103.5), "std": (58.4, 57.1, 57.4)}
TO_RGB = {
    "bgr": cv2.COLOR_BGR2RGB,
    "grey": cv2.COLOR_GRAY2RGB,
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "yuyv": cv2.COLOR_YUV2RGB_YUYV,
}


def frame_of(camera, seed=0):
    """Smooth in colour, as a camera's are, since OpenCV resizes after it converts."""
    random, size = np.random.default_rng(seed), (camera.width, camera.height)
    rgb = cv2.resize(random.integers(40, 216, (2, 2, 3), np.uint8), size)
    rgb = cv2.add(rgb, random.integers(0, 40, (*size[::-1], 1), np.uint8).repeat(3, 2))
    if camera.format == "nv12":
        y, u, v = np.split(
            cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420).ravel(), np.array([4, 5]) * rgb.size // 12
        )
        return np.concatenate([y, np.stack([u, v], 1).ravel()]).reshape(camera.shape)
    if camera.format == "yuyv":
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUYV)
    return rgb[..., 0].copy() if camera.format == "grey" else rgb


def letterboxed(frame, camera, side=48):
    rgb = cv2.cvtColor(frame, TO_RGB[camera.format]) if camera.format in TO_RGB else frame
    ratio = side / max(camera.width, camera.height)
    small = cv2.resize(rgb, (round(camera.width * ratio), round(camera.height * ratio)))
    spare = [(gap // 2, gap - gap // 2) for gap in side - np.array(small.shape[:2])]
    return np.pad(small, [*spare, (0, 0)], constant_values=114)


def echo(dtype="uint8", encoding=(1 / 255, 0), shape=(3, 48, 48, 1), backend="sim", target=None):
    """A model that returns its input, and is fed as a detector is."""
    graph = vx.Context(backend, target).create_graph()
    quantization = encoding and vx.Quantization.asymmetric(*encoding)
    x = graph.create_tensor(vx.TensorSpec(dtype, shape, "input", quantization))
    graph.mark_output(vx.ops.Reshape(shape)(x))
    return with_metadata(graph, Metadata(family="yolov8"))


@pytest.mark.parametrize("size", [(96, 54), (48, 48), (130, 74), (60, 100), (40, 30)])
@pytest.mark.parametrize("kind", ["rgb", *TO_RGB])
def test_each_format_is_near_opencv(kind, size):
    camera = Camera(kind, *size)
    frame = frame_of(camera)
    (result,) = with_camera(echo(), camera)(frame)
    error = abs(result[0].astype(int) - letterboxed(frame, camera))
    # Colour is sampled at half the resolution, and at places half a pixel apart.
    most, mean = (8, 1.5) if kind in ("nv12", "yuyv") else (1, 0.2)
    assert error.max() <= most
    assert error.mean() <= mean


def test_every_colour_is_within_two_steps_of_opencv():
    camera = Camera("nv12", 48, 48)
    frame = np.random.default_rng(0).integers(16, 241, camera.shape, np.uint8)
    (result,) = with_camera(echo(), camera)(frame)
    assert abs(result[0].astype(int) - letterboxed(frame, camera)).max() <= 2


@pytest.mark.parametrize("kind", ["nv21", "i420"])
def test_other_planar_formats_are_within_two_steps_of_opencv(kind):
    camera = Camera(kind, 48, 48)
    frame = np.random.default_rng(0).integers(16, 241, camera.shape, np.uint8)
    wanted = cv2.cvtColor(frame, getattr(cv2, f"COLOR_YUV2RGB_{kind.upper()}"))
    assert abs(with_camera(echo(), camera)(frame)[0][0].astype(int) - wanted).max() <= 2


@pytest.mark.parametrize(
    ("extras", "luma_gain", "red", "green", "blue"),
    [  # the coefficients of V, of U and V, and of U, as ITU-R BT.601 and BT.709 give them
        (",full", 1, 1.402, (-0.3441, -0.7141), 1.772),
        (",bt709", 1.1644, 1.7927, (-0.2132, -0.5329), 2.1124),
        (",bt709,full", 1, 1.5748, (-0.1873, -0.4681), 1.8556),
    ],
)
def test_each_matrix_and_range(extras, luma_gain, red, green, blue):
    camera = Camera.parse(f"nv12:48x48{extras}")
    frame = np.random.default_rng(0).integers(16, 241, camera.shape, np.uint8)
    y = luma_gain * (frame[:48, :, None] - (0.0 if camera.full_range else 16.0))
    uv = frame[48:].reshape(24, 24, 2).repeat(2, 0).repeat(2, 1) - 128.0
    wanted = (y + uv @ np.array([(0, red), green, (blue, 0)]).T).clip(0, 255)
    assert abs(with_camera(echo(), camera)(frame)[0][0] - wanted).max() <= 2.5


@pytest.mark.parametrize("kind", ["rgb", "grey", "yuyv", "nv12", "i420"])
def test_the_padding_of_rows_is_ignored(kind):
    plain, random = Camera(kind, 60, 40), np.random.default_rng(0)
    padded = Camera(kind, 60, 40, stride=plain.row_bytes + 4)
    frame = random.integers(0, 256, plain.shape, np.uint8)
    planes = [frame.reshape(len(frame), -1)]
    if kind == "i420":  # its rows of colour are half as long, and so is their padding
        planes = [frame[:40], frame[40:].reshape(-1, 30)]
    rows = [np.pad(x, [(0, 0), (0, 2 if x.shape[1] == 30 else 4)], "wrap") for x in planes]
    wide = np.concatenate([x.ravel() for x in rows]).reshape(padded.shape)
    np.testing.assert_array_equal(
        with_camera(echo(), padded)(wide), with_camera(echo(), plain)(frame)
    )


def test_a_classifier_sees_averages_as_pillow_makes_them():
    camera = Camera("rgb", 300, 200)
    frame = frame_of(camera)
    (result,) = with_camera(with_metadata(echo(), Metadata()), camera)(frame)
    wanted = Image.fromarray(frame).resize((48, 48), Image.Resampling.BILINEAR)
    assert abs(result[0].astype(int) - np.asarray(wanted)).mean() < 1.5  # sampling gives 5


@pytest.mark.parametrize(
    "scaling", [IMAGENET, {"mean": 127.5, "std": 127.5}, {"mean": 0, "std": 255}]
)
@pytest.mark.parametrize("bgr", [False, True])
@pytest.mark.parametrize(("dtype", "encoding"), [("float32", None), ("int8", (0.0187, -14))])
def test_mean_scale_order_and_layout(dtype, encoding, bgr, scaling):
    camera, model = Camera("rgb", 48, 30), echo(dtype, encoding, (48, 48, 3, 1))
    frame = frame_of(camera)
    (result,) = with_camera(model, camera, bgr=bgr, **scaling)(frame)
    wanted = (
        letterboxed(frame, camera)[..., :: -1 if bgr else 1] - np.array(scaling["mean"])
    ) / scaling["std"]
    real = model.outputs[0].spec.dequantize(result[0]).transpose(1, 2, 0)
    np.testing.assert_allclose(real, wanted, atol=encoding[0] if encoding else 1e-5)


def test_a_crop_keeps_the_middle_and_a_grey_model_gets_brightness():
    camera = Camera("rgb", 100, 48)
    frame = frame_of(camera)
    (result,) = with_camera(echo(shape=(1, 48, 48, 1)), camera, fit="crop")(frame)
    wanted = cv2.cvtColor(frame[:, 26:74], cv2.COLOR_RGB2GRAY)
    assert abs(result[0, ..., 0].astype(int) - wanted).max() <= 1


def convolution(backend="sim", target=None):
    graph, quantized = vx.Context(backend, target).create_graph(), vx.Quantization.asymmetric
    x = graph.create_tensor(
        vx.TensorSpec("int8", (3, 48, 48, 1), "input", quantized(1 / 255, -128))
    )
    weights = np.random.default_rng(0).integers(-127, 128, (8, 3, 3, 3), np.int8)
    conv = vx.ops.Conv2d(stride=(2, 2), input_layout="CWHN", kernel_layout="IcWHOc")
    padded = vx.ops.Pad((0, 1, 1, 0), (0, 1, 1, 0))(x)
    graph.mark_output(
        conv(padded, graph.create_constant(weights, quantized(0.01, 0)), out=quantized(0.05, 0))
    )
    return graph


def test_the_channel_order_folds_into_the_first_convolution():
    camera, model = Camera("bgr", 48, 48), convolution()
    frame, front = frame_of(camera), with_camera(model, camera)
    assert sum(isinstance(op, vx.ops.Conv2d) for op in front.operations) == 1
    np.testing.assert_array_equal(front(frame), model((frame[None, ..., ::-1] ^ 128).view(np.int8)))


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("camera", "fit", "target"),
    [
        (Camera("nv12", 130, 74), "letterbox", "imx8mp"),
        (Camera("nv12", 96, 54), "corner", "stm32mp25"),
        (Camera("yuyv", 130, 74), "crop", "stm32mp25"),
        (Camera("bgr", 101, 75), "stretch", "imx8mp"),
        (Camera("i420", 300, 200, 320, "bt709", True), "crop:0.875", "a733"),
        (Camera("nv21", 200, 120, 256), "stretch", "t527"),
    ],
    ids=str,
)
def test_the_emulator_gives_the_simulators_bits_also_from_a_binary(camera, fit, target, tmp_path):
    frame = np.random.default_rng(0).integers(0, 256, camera.shape, np.uint8)
    simulated, real = (
        with_camera(convolution(b, target), camera, fit=fit) for b in ("sim", "driver")
    )
    (tmp_path / "a.nb").write_bytes(real.compile_to_binary())
    with real, vx.load(tmp_path / "a.nb", "driver", target) as binary:
        assert binary.inputs[0].name == f"camera {camera} {fit} 48x48"
        np.testing.assert_array_equal(real(frame), simulated(frame))
        np.testing.assert_array_equal(binary(frame), simulated(frame))


@pytest.mark.parametrize("seed", range(20))
def test_the_hosts_resize_is_opencvs(seed):
    random = np.random.default_rng(seed)
    pixels = random.integers(0, 256, (*random.integers(1, 200, 2), 3), np.uint8)
    size = tuple(random.integers(1, 200, 2).tolist())
    # OpenCV's builds round differently among themselves.
    assert abs(resize(pixels, size).astype(int) - cv2.resize(pixels, size)).max() <= 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Camera("nv12", 641, 480), "odd side"),
        (lambda: Camera("yuyv", 641, 480), "odd width"),
        (lambda: Camera("p010", 640, 480), "no format 'p010'"),
        (lambda: Camera("rgb", 640, 480, stride=640), "from 1920"),
        (lambda: Camera.parse("nv12:640x480,hdr"), "write it as"),
        (lambda: Camera("rgb", 0, 480), "from 1 to 8192"),
        (lambda: with_camera(echo(), Camera("rgb", 8, 8), fit="zoom"), "no fit 'zoom'"),
        (
            lambda: with_camera(
                with_metadata(echo("float32", None), Metadata()), Camera("rgb", 8, 8)
            ),
            "--mean and --std",
        ),
        (
            lambda: with_camera(with_camera(echo(), Camera("rgb", 8, 8)), Camera("rgb", 8, 6)),
            "rgb:8x6.*rgb:8x8",
        ),
    ],
)
def test_mistakes(make, cause):
    with pytest.raises(vx.Error, match=cause):
        make()
