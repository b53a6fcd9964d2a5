"""The guide's own code and commands, on small models with the same inputs and outputs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.formats.onnx.streams import frames, listen, sentence_encoder, sound, voice_detector
from tests.support.paths import ROOT

PAGE = (ROOT / "docs/speech-and-text.md").read_text("utf-8")


@pytest.mark.emulator
@pytest.mark.usefixtures("board")
def test_each_step_works(tmp_path):
    embed, cut = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    (tmp_path / "embed.py").write_text(embed)
    sentence_encoder(tmp_path / "encoder.onnx")
    ids = np.random.default_rng(0).integers(0, 50, (24, 64))
    mask = (np.arange(64) < 20 + ids[:, :1] // 2).astype(np.int64)
    np.savez(tmp_path / "sentences.npz", input_ids=ids, attention_mask=mask)
    source = voice_detector(tmp_path / "silero_vad.onnx")
    np.save(tmp_path / "sound.npy", sound(40))
    subprocess.run([sys.executable, "-c", cut], cwd=tmp_path, check=True)

    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = ["sh", "-ec", "; echo @@; ".join(re.findall(r"^\$ (.*)", PAGE, re.M))]
    printed = subprocess.check_output(script, cwd=tmp_path, env=environment, text=True)
    encoder, here, on_board, inspect, stream, *_ = printed.split("@@\n")
    assert "every output passes. It has a cosine of" in encoder
    assert here == on_board
    assert "--state state=stateN" in inspect
    assert "every output passes. It keeps the decision" in stream
    steps = np.load(tmp_path / "here.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "board.npy"), steps)
    np.testing.assert_array_equal(steps > steps.max() / 2, listen(source, frames(40)) > 0.5)
