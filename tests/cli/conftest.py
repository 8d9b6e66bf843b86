import sys
from types import SimpleNamespace

import pytest

from stream_boost.cli import main
from tests.cli.reading import read_path


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read it."""

    def read(content, name="events.csv", **request):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_path(path, **request)

    return read


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Run a command in this process and in a fresh folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def cli(*arguments, stdin=b"", status=0):
        (tmp_path / "stdin").write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        with (tmp_path / "stdin").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            actual = main(list(map(str, arguments)))
        out, err = capfd.readouterr()
        assert actual == status, err
        if status == 1:
            assert err.splitlines()[-1].startswith("stream-boost: error: ")
        return SimpleNamespace(out=out, err=err)

    return cli
