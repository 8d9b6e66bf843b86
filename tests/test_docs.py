"""Every example in the manual and the docstrings runs, and every link leads somewhere."""

import doctest
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import stream_boost

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    """The README's make commands are left to CI, whose whole job is to run them."""
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [(language, code) for language, code in blocks if not code.startswith("make ")]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "pipelines").symlink_to(ROOT / "pipelines")
    program = ["import subprocess"]
    for language, code in examples(page):
        shell = f"subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
        program.append(code if language == "python" else shell)
    (tmp_path / "examples.py").write_text("\n".join(program))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        [sys.executable, "examples.py"],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", ["batch", "blended", "online", "windowed"])
def test_docstring_examples(name):
    results = doctest.testmod(importlib.import_module(f"stream_boost.estimators.{name}"))
    assert (results.failed, results.attempted > 0) == (0, True)


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in stream_boost.__all__ if f"`{name}" not in reference] == []
