"""Times that others have measured on real boards, with the vendors' drivers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import vx
from benchmarks.latency import detectors as d
from benchmarks.latency import networks as n
from benchmarks.latency.layers import Net
from vx._passes.workarounds import all_workarounds

SOURCES = {
    "imx-benchmarks": "github.com/ruitaodong/imx-benchmarks, logs/",
    "NXP": "github.com/NXP/eiq-model-zoo, the deep autoencoder's README",
    "TIM-VX": "github.com/VeriSilicon/TIM-VX, issue 121",
    "Khadas": "github.com/khadas/khadas_docs, vim3/NPUPerformanceUsage.md",
    "Paddle-Lite": "github.com/PaddlePaddle/Paddle-Lite, docs/demo_guides/verisilicon_timvx.md",
    "Tengine": "github.com/OAID/Tengine, doc/npu_tim-vx_user_manual.md",
    "ST": "github.com/STMicroelectronics/stm32ai-modelzoo, each model's README",
    "ST wiki": "wiki.st.com/stm32mpu, STM32MP2 NPU description",
    "Radxa": "github.com/radxa-docs/docs, common/ai/cubie/",
    "NXP guide": "NXP's Machine Learning User's Guide, LF6.1.22",
    "FaceLandmarker": "github.com/arnaudlvq/"
    "MediaPipe-FaceLandmarker-NPU-Version-A733-VeriSilicon-VIP9000",
    "DeiT": "github.com/Aseel1206/radxa-cubie-a7a-npu-deit-tiny",
}
_FROM_TFLITE = ("imx-benchmarks", "NXP", "NXP guide", "TIM-VX", "ST", "ST wiki")


@dataclass(frozen=True)
class Published:
    target: str
    ms: float
    source: str
    network: Callable
    options: dict = field(default_factory=dict)
    datatype: str = "uint8"

    @property
    def model(self):
        return " ".join([self.network.__name__, *(f"{k}={v}" for k, v in self.options.items())])

    @property
    def name(self):
        return f"{self.model}, {self.datatype} ({self.source})"

    @property
    def is_listed(self):
        """The emulator fails to compile YOLOv3, so there the rough estimate stands in."""
        return self.network is not d.yolov3

    def build(self):
        """With none of vx's workarounds, which the published files lack."""
        ids = [entry.id for entry in all_workarounds()]
        context = vx.Context(target=self.target, disable_workarounds=ids)
        net = Net(context, datatype=self.datatype, channels_last=self.source in _FROM_TFLITE)
        for y in self.network(net, **self.options):
            net.graph.mark_output(y)
        return net.graph


def _times(source, network, times, datatype="uint8", **options):
    return [Published(*pair, source, network, options, datatype) for pair in times.items()]


def _st(ms, network, datatype="int8", **options):
    return Published("stm32mp25", ms, "ST", network, options, datatype)


def _radxa(a733, t527, network, datatype="uint8", **options):
    return _times("Radxa", network, {"a733": a733, "t527": t527}, datatype, **options)


PUBLISHED = [
    *_times("imx-benchmarks", n.mobilenet_v1, {"imx8mp": 2.53}),
    *_times("NXP guide", n.mobilenet_v1, {"imx8mp": 2.76}),
    *_times("NXP guide", n.mobilenet_v1, {"imx8mp": 3.1}),  # from Python
    # The log's 12.83 ms, less the 1.91 that it gives for box decoding on the CPU.
    *_times("imx-benchmarks", d.ssd_mobilenet_v1, {"imx8mp": 10.92}, classes=91),
    # Profiling stretched this run to 38.9 ms. These are the log's busy cycles, at 1 GHz.
    *_times("imx-benchmarks", d.yolov3_tiny, {"imx8mp": 11.7}, "int8", classes=1),
    *_times("NXP", n.autoencoder, {"imx8mp": 0.14}),
    *_times("TIM-VX", n.mobilenet_v1, {"a311d": 6.42}),
    *_times("Khadas", n.inception_v3, {"a311d": 20.85}),
    *_times("Tengine", n.squeezenet, {"a311d": 2.95}, version="1.1"),
    *_times("Paddle-Lite", n.mobilenet_v1, {"a311d": 5.11, "s905d3": 12.81}),
    *_times("Paddle-Lite", n.resnet50, {"a311d": 17.58, "s905d3": 41.31}),
    *_times("Paddle-Lite", d.ssd_mobilenet_v1, {"a311d": 15.22, "s905d3": 40.11}, classes=21),
    *_times("ST wiki", n.mobilenet_v1, {"stm32mp25": 1.94}, size=128, width=0.5),
    _st(14.29, n.mobilenet_v1, width=0.25, classes=5),
    _st(32.74, n.mobilenet_v1, width=0.5, classes=5),
    _st(3.74, n.mobilenet_v1, size=96, width=0.25, classes=5),
    _st(11.92, n.mobilenet_v2, "uint8"),
    _st(76.29, n.mobilenet_v2),
    _st(25.51, n.mobilenet_v2, width=0.35, classes=5),
    _st(9.14, n.mobilenet_v2, size=128, width=0.35, classes=5),
    _st(2.02, n.resnet8),
    _st(8.00, n.movenet, "uint8", size=192),
    _st(58.17, n.movenet, size=192),
    _st(11.55, n.movenet, "uint8", size=224),
    _st(81.65, n.movenet, size=224),
    _st(187.1, n.movenet, size=256, width=1.75, heads=(1, 17, 34, 34)),
    _st(806.12, n.deeplab_v3, size=512),
    _st(52.75, n.deeplab_v3, "uint8", size=257),
    _st(40.19, d.ssd_fpn_lite),
    _st(14.33, d.ssd_mobilenet_v1, classes=2, size=256, width=0.25),
    *_times("Radxa", n.mobilenet_v2, {"t527": 3.1}, "int8"),
    *_radxa(0.3, 0.2, n.lenet),
    *_radxa(1.8, 3.8, n.mobilenet_v1),
    *_radxa(8.3, 10.6, n.densenet121),
    *_radxa(7.3, 14.3, n.resnet50),
    *_radxa(8.9, 16.3, n.resnet50, version=2),
    *_radxa(2.5, 3.1, n.squeezenet, version="1.0"),
    *_radxa(81.8, 122.5, n.pp_liteseg, "int8"),
    *_radxa(15.7, 30.5, d.retinaface),
    *_radxa(35.4, 63.6, d.yolov3),
    *_radxa(20.1, 50.0, d.yolov5s),
    *_radxa(30.1, 73.7, d.yolox_s),
    *_radxa(12.6, 31.0, d.yolov8, width=16),
    *_radxa(33.0, 71.1, d.yolov8, width=32, task="pose"),
    *_radxa(38.1, 88.6, d.yolov8, width=32, task="masks"),
    *_radxa(31.9, 75.2, d.yolo11s),
    *_radxa(32.4, 76.0, d.yolo11s, task="pose"),
    *_radxa(37.7, 94.1, d.yolo11s, task="masks"),
    *_radxa(34.8, 87.3, d.yolo11s, "int8", version=26),
    *_times("FaceLandmarker", d.blazeface, {"a733": 0.67}, "int16"),
    *_times("FaceLandmarker", d.blazeface, {"a733": 21.8}, "float16"),
    *_times("FaceLandmarker", n.face_landmarks, {"a733": 3.16}, "int16"),
    *_times("FaceLandmarker", n.face_landmarks, {"a733": 98.1}, "float16"),
    *_times("DeiT", n.deit_tiny, {"a733": 14.5}, "int8"),
    *_times("DeiT", n.deit_tiny, {"a733": 43.9}, "int16"),
]
