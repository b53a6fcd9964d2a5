"""Fit each chip's timing to published times, by least squares on their logarithms.

A chip has few times, so each of its costs is drawn towards a value that all chips share, and that
towards a prior.
"""

from dataclasses import astuple

import numpy as np

from vx._npu.timing import UNITS, Timing, Work

MEGAHERTZ = {
    "imx8mp": 1000,  # what the driver assumes
    "a311d": 800,  # cycles over time, in Khadas's log
    "s905d3": 800,  # assumed
    "stm32mp25": 800,  # ST's wiki
    "t527": 696,  # Radxa's logs
    "a733": 990,  # cycles over time, in Radxa's logs
    "v853": 800,  # assumed
}
# A shader's 0.6 cycles a value are from a real i.MX 8M Plus's counters.
_PRIOR = Work(60_000, 8000, 0.1, 1, 1, 1, 0.3, 0.6, 10, 0.1, 3)
_SHARED_SPREAD = Work(1, 1, 1, 0.2, 0.7, 0.4, 1, 0.3, 1, 1, 1)
_CHIP_SPREAD = Work(0.2, 0.2, 0.5, 0.05, 0.05, 0.05, 0.01, 0.01, 0.3, 0.1, 0.1)
_NOISE = 0.1
_ROUNDS = 20


def fit(samples):
    """Each chip's `Timing`, for samples of (chip, work, milliseconds)."""
    spreads = np.array([astuple(_SHARED_SPREAD), *[astuple(_CHIP_SPREAD)] * len(UNITS)])
    places = np.array([1 + list(UNITS).index(chip) for chip, _, _ in samples])
    work = np.array([astuple(work) for _, work, _ in samples]) * astuple(_PRIOR)
    cycles = np.array([1000 * ms * MEGAHERTZ[chip] for chip, _, ms in samples])
    logs, pull = np.zeros_like(spreads), (_NOISE / spreads.ravel()) ** 2
    for _ in range(_ROUNDS):  # Gauss-Newton
        terms = work * np.exp(logs[0] + logs[places])
        slopes = np.zeros((len(samples), *logs.shape))
        slopes[:, 0] = slopes[np.arange(len(samples)), places] = terms / terms.sum(1, keepdims=True)
        slopes, errors = slopes.reshape(len(samples), -1), np.log(terms.sum(1) / cycles)
        trust = 1 / (1 + (errors / _NOISE / 2) ** 2)  # a few sources time more than the NPU
        curvature = slopes.T * trust @ slopes + np.diag(pull)
        logs -= np.linalg.solve(curvature, trust * errors @ slopes + logs.ravel() * pull).reshape(
            logs.shape
        )
    costs = np.exp(logs[0] + logs[1:]) * astuple(_PRIOR)
    return {
        chip: Timing(MEGAHERTZ[chip], Work(*own)) for chip, own in zip(UNITS, costs, strict=True)
    }
