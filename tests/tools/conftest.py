import pytest

from vx._cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, for its status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(list(map(str, arguments))), *capsys.readouterr())
