import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from stream_boost.dashboard import report
from stream_boost.dashboard.report import write_report
from tests.dashboard.samples import alarm, feature, lines, snapshot


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], {}
        self.feed(path.read_text(encoding="utf-8"))
        self.data = json.loads(self.texts["report"])

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        if text.strip():
            tag, attributes = self.tags[-1]
            self.texts[attributes.get("id", tag)] = text


def test_the_report_refers_to_nothing_outside_itself(tmp_path):
    write_report([snapshot(0)], tmp_path / "report.html", "Sales")
    page = Page(tmp_path / "report.html")
    links = [
        value for _, tag in page.tags for name, value in tag.items() if name in ("src", "href")
    ]
    assert links == ["data:,"]
    assert page.data["views"][0]["totals"]["accuracy"] == 0.9


def test_users_text_cannot_leave_its_place(tmp_path):
    text = "</script><!--<script>alert(1)</script> $title & \u2028"
    write_report([snapshot(0, features={text: feature()})], tmp_path / "report.html", text)
    page = Page(tmp_path / "report.html")
    assert [tag for tag, _ in page.tags].count("script") == 3
    assert page.texts["h1"] == page.data["views"][0]["spans"]["whole"]["drift"][0]["name"] == text


def test_a_longer_run_makes_no_larger_report(tmp_path):
    def size(length):
        write_report(map(snapshot, range(length)), tmp_path / "report.html", "Sales")
        return len(Page(tmp_path / "report.html").texts["report"])

    assert size(5120) < 1.05 * size(320)


def test_too_many_keys_leave_the_urgent_ones_and_say_so(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "DATA_BUDGET_BYTES", 10_000)
    run = [snapshot(0, key=key, active=[alarm(5)] * (key == 17)) for key in range(30)]
    write_report(run, tmp_path / "report.html", "Shops")
    data = Page(tmp_path / "report.html").data
    assert data["views"][0]["key"] == "17"
    assert data["notices"] == [
        f"This report holds the {len(data['views'])} most urgent of 30 keys."
    ]


def test_a_bad_snapshot_leaves_the_old_report(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(ValueError, match="snapshot 2: not a snapshot"):
        write_report([snapshot(0), {}], path, "Sales")
    assert path.read_text() == "old"


def test_the_report_needs_no_extra(tmp_path):
    program = (
        "import json, sys\n"
        "sys.modules.update(dict.fromkeys(['starlette', 'uvicorn', 'prometheus_client']))\n"
        "from stream_boost.dashboard.report import write_report\n"
        "write_report(map(json.loads, sys.stdin), sys.argv[1], 'Sales')"
    )
    command = [sys.executable, "-c", program, tmp_path / "report.html"]
    subprocess.run(command, input=lines([snapshot(0)]), text=True, check=True)
    assert Page(tmp_path / "report.html").data["keys"] == [["default", "ok", "Healthy"]]
