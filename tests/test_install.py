"""A wheel and a git URL install outside the checkout, and run."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.slow
@pytest.mark.parametrize("extras", ["", "[all]"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install_and_demo(source, extras, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env", check=True)
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/stream-boost"
    url = f"git+file://localhost{ROOT}"  # after a name, older pips want a host
    if source == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT, check=True)
        url = next(tmp_path.glob("*.whl")).as_uri()
    run(python, "-m", "pip", "install", "--no-compile", f"stream-boost{extras} @ {url}", check=True)

    run(command, "demo", cwd=tmp_path, check=True)
    assert list(tmp_path.glob("*.html"))
    imported = run(python, "-c", "from stream_boost.beam import Score", cwd=tmp_path)
    if extras:
        assert imported.returncode == 0, imported.stderr
    else:
        assert 'pip install ".[beam]"' in imported.stderr
        (tmp_path / "snapshots.jsonl").touch()
        assert ".[dashboard]" in run(command, "dashboard", "snapshots.jsonl", cwd=tmp_path).stderr
