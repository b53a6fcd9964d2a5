import numpy as np
import pytest

from vx._cli import main
from vx.sim import _plan


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, for its status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(list(map(str, arguments))), *capsys.readouterr())


@pytest.fixture
def plant(monkeypatch):
    """Make the simulator add `error` to the results of one layer."""

    def plant(layer, error):
        def faulty(job, target):
            step = plan_job(job, target)
            if job.op.origin.layer != layer:
                return step
            return lambda *held: np.minimum(np.asarray(step(*held)) + error, 124)

        plan_job = _plan.plan_job
        monkeypatch.setenv("VX_SIM_NUMPY_ONLY", "1")
        monkeypatch.setattr(_plan, "plan_job", faulty)

    return plant
