"""An Allwinner board made of a stand-in for VIPLite, and models to run on it."""

import subprocess
from pathlib import Path

import numpy as np

import vx
from tests.ffi.support import OLD_SDK, installed, network
from tests.support.build import add_input
from vx import ops
from vx._npu.boards import BOARDS, chip_id
from vx._npu.chips import TARGETS

RUNTIMES = {"t527": ("libVIPlite.so", 0x10D00), "a733": ("libNBGlinker.so", 0x20003)}


def build_board(folder, chip):
    """The variables of a machine that has this chip's VIPLite, and no ovxlib."""
    sdk, (name, version), target = installed(OLD_SDK), RUNTIMES[chip], TARGETS[chip]
    (folder / "lib").mkdir(parents=True)
    numbers = {"CHIP": chip_id(target), "VERSION": version, "NEWEST": BOARDS[chip].newest_format}
    command = ["cc", "-shared", "-fPIC", Path(__file__).with_name("viplite_stand_in.c")]
    command += [f"-D{key}={value}" for key, value in numbers.items()]
    command += ["-isystem", sdk / "include", "-L", sdk / "lib", "-lOpenVX"]
    command += [f"-Wl,--disable-new-dtags,-rpath,{sdk / 'lib'}", "-o", folder / "lib" / name]
    subprocess.run(command, check=True)
    return {
        "LD_LIBRARY_PATH": str(folder / "lib"),
        "XDG_CACHE_HOME": str(folder),
        "VSIMULATOR_CONFIG": target.emulator_name,
        "VSIMULATOR_CONTIGUOUS_SIZE": "0x20000000",
    }


def plain(chip):
    return network("sim", chip)


def with_state(chip):
    graph, steps = vx.Context("sim", chip).create_graph(), vx.Quantization.asymmetric(0.5, 100)
    spec = vx.TensorSpec("uint8", (8, 3), "variable", steps)
    state = graph.create_tensor(spec, np.full((3, 8), 103, np.uint8))
    x = add_input(graph, (8, 3), "uint8", vx.Quantization.asymmetric(0.125, 128))
    graph.carry(state, total := ops.Add()(state, x, out=steps))
    graph.mark_output(ops.Transpose((1, 0))(total))
    return graph


def with_host_op(chip):
    """Two segments, with a host op between them."""
    graph, steps = vx.Context("sim", chip).create_graph(), vx.Quantization.asymmetric(1 / 256)
    boxes, scores = (ops.Relu()(add_input(graph, (n, 9, 1), "uint8", steps)) for n in (4, 3))
    anchors = np.float32(np.random.default_rng(0).uniform(0.1, 1, (9, 4)))
    found = ops.DetectionPostProcess(2, 5, 0.1, 0.5)(boxes, scores, anchors)
    graph.mark_output(ops.Transpose((1, 0, 2))(found[0]))
    return graph
