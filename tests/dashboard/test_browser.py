"""The page in headless Chromium. Every test also fails on a console error."""

import os
import shutil
import time

import pytest

from stream_boost.dashboard.report import write_report
from tests.dashboard.live import dashboard
from tests.dashboard.runs import real_run
from tests.dashboard.samples import alarm, append, feature, lines, snapshot

pytestmark = pytest.mark.slow

CHARTS = [
    *("performance", "drift", "distribution", "calibration", "confusion"),
    *("blend", "importance", "margins", "edges"),
]


@pytest.fixture(scope="module")
def playwright():
    from playwright import sync_api  # only the slow tests need it installed

    sync_api.expect.set_options(timeout=30_000)
    return sync_api


@pytest.fixture(scope="module")
def expect(playwright):
    return playwright.expect


@pytest.fixture(scope="module")
def browser(playwright):
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def errors():
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def page(browser, errors):
    with browser.new_page(viewport={"width": 1280, "height": 1000}) as page:
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield page


@pytest.fixture
def open_report(page, tmp_path):
    def open_report(snapshots, title="Sales"):
        write_report(snapshots, tmp_path / "report.html", title)
        page.goto((tmp_path / "report.html").as_uri())

    return open_report


def point_at(page, chart, across, down):
    area = page.locator(f"#{chart} .nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    position = box["x"] + across * box["width"], box["y"] + down * box["height"]
    page.mouse.move(*position)
    return position


def traces(page, chart, field):
    return page.evaluate("([id, field]) => byId(id).data.map((t) => t[field])", [chart, field])


@pytest.mark.parametrize("width", [1280, 360])
def test_a_real_report_draws_every_chart_offline_and_fits_the_screen(page, open_report, width):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": width, "height": 800})
    open_report(real_run())
    for chart in CHARTS:
        page.locator(f"#{chart} :is(.trace, .hm)").first.wait_for(state="attached")
    assert page.locator("#alarms button").count() == real_run()[-1]["totals"]["alarms"] > 0
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [page.url]


def test_a_click_opens_a_features_before_and_after(page, open_report, expect):
    def features(index):
        return {"price": feature(0.5), "size": feature(0.25 if index == 2 else 0.0)}

    open_report([snapshot(index, features=features(index)) for index in range(10)])
    expect(page.locator("#detail-name")).to_have_text("price")
    position = point_at(page, "drift", across=2.5 / 10, down=1.5 / 4)
    expect(page.locator("#drift .hovertext")).to_contain_text("size: shift 0.250")
    page.mouse.click(*position)
    expect(page.locator("#detail-name")).to_have_text("size")
    assert traces(page, "distribution", "x") == [[0.5, 0.5], [0.25, 0.75]]
    page.locator("#drift-names").get_by_text("Labels").press("Enter")
    expect(page.locator("#distribution .ytick")).to_have_text(["no", "yes"])


def test_missing_values_get_a_bar_of_their_own(page, open_report, expect):
    open_report([snapshot(0, features={"price": feature(0.0, missing=0.5)})])
    expect(page.locator("#distribution .ytick")).to_have_text(["≤ 1.5", "> 1.5", "(missing)"])
    assert traces(page, "distribution", "x") == [[0.5, 0.5, 0], [0.25, 0.25, 0.5]]


def test_the_tabs_change_the_score_and_the_span(page, open_report):
    open_report(map(snapshot, range(400)))
    page.get_by_role("button", name="Log loss").click()
    assert traces(page, "performance", "y")[0] == [0.3] * 100
    page.get_by_role("button", name="Recent").click()
    assert traces(page, "performance", "x")[0] == list(range(24_100, 40_001, 100))


@pytest.mark.parametrize(
    "text",
    ["<script>x</script>", "<a href=#>x</a>", "<b>x</b>&lt;", "=1+1", "%{x}$a$", "__proto__"],
)
def test_users_text_stays_text(page, open_report, expect, text):
    suspects = [{"event": 3, "label": text, "weight": 0.1}]
    fit = real_run()[-1]["booster"]["windows"][0]["fit"] | {"suspects": suspects}
    shown = snapshot(
        0,
        key=text,
        classes=[text, "2020-01-01"],
        features={text: feature(kind="categorical", edges=None, categories=[text])},
        active=[alarm(50, feature=text, message=text)],
        booster={"importances": {text: 1.0}, "windows": [{"size": 8, "share": 1.0, "fit": fit}]},
    )
    open_report([shown, snapshot(0, key="other")], title=text)
    places = ["h1", "#health", "#key", "#alarms", "#drift-names", "#detail-name", "#suspects"]
    for place in [*places, "#distribution", "#importance-legend"]:
        expect(page.locator(place)).to_contain_text(text)
    expect(page.locator("#confusion g.xtick").first).to_contain_text(text[:11])
    for chart, across, down in [
        ("drift", 0.5, 0.1),
        ("distribution", 0.3, 0.3),
        ("confusion", 0.2, 0.2),
        ("importance", 0.99, 0.1),
        ("performance", 0.5, 0.02),
    ]:
        point_at(page, chart, across, down)
        expect(page.locator(f"#{chart} .hoverlayer")).to_contain_text(text)
    assert page.locator("a").count() == 0


def test_reports_of_nothing_and_of_almost_nothing(page, open_report, expect):
    open_report([])
    expect(page.locator("#health")).to_contain_text("No snapshots")
    nothing = {"state": "warming_up", "distance": None, "reference": None, "current": None}
    bare = snapshot(
        0,
        status="warming_up",
        classes=[],
        performance={"labels": 0},
        totals={"labels": 0},
        estimated_accuracy=None,
        frozen_accuracy=None,
        features={"notes": nothing | {"kind": "empty", "missing": 1.0}},
        predictions=nothing,
        labels=nothing,
        booster={"windows": [{"size": 256, "share": 1.0, "fit": None}]},
    )
    open_report([bare])
    expect(page.locator("#health")).to_contain_text("Warming up")
    expect(page.locator("#distribution")).to_contain_text("This feature is always empty")
    expect(page.locator("#tiles")).to_contain_text("Estimated accuracy")


def test_the_live_page_follows_a_growing_file(page, expect, errors, tmp_path):
    path, health = tmp_path / "snapshots.jsonl", page.locator("#health")
    with dashboard(path) as (url, server):
        page.goto(url)
        expect(health).to_contain_text("Waiting for the first one")
        alarming = lines([snapshot(1, key="north", active=[alarm(150)])])
        append(path, lines([snapshot(0, key="north")]) + alarming[:200])
        expect(health).to_contain_text("Healthy")
        page.locator("#drift-names").get_by_text("size").click()

        append(path, alarming[200:] + "torn\n" + lines([snapshot(0, key="south")]))
        expect(health).to_contain_text("The median of price rose.")
        expect(page.locator("#notices")).to_contain_text("snapshots.jsonl, line 3")
        expect(page.locator("#detail-name")).to_have_text("size")
        assert [100, 200] in traces(page, "performance", "x")

        page.locator("#key").select_option("south")
        expect(health).to_contain_text("Healthy")
        expect(page.locator("#notices")).to_contain_text("Other keys in alarm (1): north")
        page.reload()
        expect(page.locator("#key")).to_have_value("south")

        assert errors == []
        server.kill()
        expect(health).to_contain_text("The server does not answer")
        page.close()
        errors[:] = [error for error in errors if "net::ERR_" not in str(error)]


def test_an_old_file_is_not_shown_as_healthy_now(page, expect, tmp_path):
    path = tmp_path / "snapshots.jsonl"
    path.write_text(lines([snapshot(0)]))
    os.utime(path, (0, time.time() - 3.5 * 3600))
    with dashboard(path) as (url, _):
        page.goto(url)
        expect(page.locator("#health")).to_contain_text("Quiet The last snapshot came 3 hours ago")
        page.close()
