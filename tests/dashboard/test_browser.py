"""The page in headless Chromium. Every test also fails on a console error."""

import os
import shutil
import time

import pytest

from stream_boost.dashboard.report import write_report
from stream_boost.monitor.health import STATUSES
from tests.dashboard.live import dashboard
from tests.dashboard.runs import STATES, fraud_run, plain_run, real_run
from tests.dashboard.samples import alarm, append, feature, lines, snapshot

pytestmark = pytest.mark.slow

CHARTS = [
    *("performance", "drift", "distribution", "calibration"),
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
    area = page.locator(f"#{chart} .main-svg").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    position = box["x"] + across * box["width"], box["y"] + down * box["height"]
    page.mouse.move(*position)
    return position


def traces(page, chart, field):
    return page.evaluate("([id, field]) => byId(id).data.map((t) => t[field])", [chart, field])


def tab_to(page, selector):
    """Press Tab until the element has the focus."""
    for _ in range(80):
        if page.locator(selector).first.evaluate("(node) => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {selector}")


def is_green(page):
    return page.evaluate(
        "getComputedStyle(byId('health')).getPropertyValue('--tone') === colour('green')"
    )


@pytest.fixture(scope="module")
def server_of_every_status(tmp_path_factory):
    path = tmp_path_factory.mktemp("statuses") / "snapshots.jsonl"
    runs = [each | {"key": status} for status, run in STATES.items() for each in run()]
    path.write_text(lines(runs))
    with dashboard(path) as (url, _):
        yield url


def test_the_keyboard_reaches_every_status_and_only_one_is_green(
    page, expect, server_of_every_status
):
    page.goto(server_of_every_status)
    expect(page.locator("#key option")).to_have_count(len(STATUSES))
    tab_to(page, "#key")
    for status, (_, headline) in STATUSES.items():  # the picker has them in this order
        expect(page.locator("#key")).to_have_value(status)
        expect(page.get_by_role("status").first.locator("strong").first).to_have_text(headline)
        assert is_green(page) == (status == "ok")
        page.keyboard.press("ArrowDown")
    expect(page.locator("#other-keys button")).to_have_count(len(STATUSES) - 1)
    tab_to(page, "#other-keys button:has-text('labels stopped')")
    page.keyboard.press("Enter")
    expect(page.locator("#health")).to_contain_text("No label has come for 3,000 events")


@pytest.mark.parametrize("status", STATES)
def test_a_report_words_its_health_as_the_monitor_does(page, open_report, expect, status):
    snapshots = STATES[status]()
    open_report(snapshots)
    for reason in snapshots[-1]["health"]["reasons"]:
        expect(page.locator("#health")).to_contain_text(reason["text"])
    assert is_green(page) == (snapshots[-1]["status"] == "ok")


def test_the_tiles_round_as_the_health_line_does(page, open_report):
    open_report([])
    shares = [n / 10_000 for n in range(15, 9995, 10)]  # all are ties, or nearly
    rounded = page.evaluate("(shares) => shares.map((s) => [percent(s), decimal(s)])", shares)
    assert rounded == [[f"{share:.1%}", f"{share:.3f}"] for share in shares]


def test_a_rare_class_leads_on_a_time_axis_beside_the_incumbent(page, open_report, expect):
    snapshots, payments = fraud_run()
    recent = snapshots[-1]["recent"]
    open_report(snapshots)
    figures = [str(recent[name]) for name in ("caught", "missed", "false_alerts")]
    figures += [f"{recent['average_precision']:.3f}", f"{recent['alerts_per_day']:.3g}", "8,000"]
    expect(page.locator(".tile strong")).to_have_text(figures)
    expect(page.locator(".tile").first).to_contain_text("Caught “fraud”")
    expect(page.locator("#incumbent")).to_contain_text(recent["compare"]["verdict"]["text"])
    expect(page.locator("#performance-legend")).to_contain_text("old rule")
    expect(page.locator("#performance .xtick").first).to_contain_text("Nov")

    caught, _, _, _, incumbent, model, *_ = traces(page, "performance", "y")
    assert sum(filter(None, caught)) == sum(p.is_fraud and p.has_alert for p in payments[:7000])
    latest = [recent["compare"][side]["average_precision"] for side in ("model", "incumbent")]
    drawn = [next(filter(None, line[::-1])) for line in (model, incumbent)]
    assert drawn == pytest.approx(latest, abs=0.03)  # a step is the mean of its snapshots
    page.get_by_role("button", name="By event").click()
    assert page.evaluate("byId('performance').layout.xaxis.range") == [0, 8000]


def test_every_alarm_opens_its_own_evidence_however_long_the_run(page, open_report, expect):
    """The steps are merged, and the alarms' features are not on the map."""
    raised = [a for run in (real_run(), STATES["alarm"]()) for each in run for a in each["alarms"]]
    assert {"feature", "concept", "ranking"} <= {each["kind"] for each in raised}
    run = [snapshot(index, features={"other": feature(0.4)}) for index in range(900)]
    for n, each in enumerate(raised):
        run[n]["alarms"] = [each | {"row": 100 * n + 50}]
    open_report(run)
    tab_to(page, "#alarms button")
    for position, each in enumerate(reversed(raised)):
        page.keyboard.press("Enter")
        expect(page.locator("#alarms button").nth(position)).to_be_focused()
        expect(page.locator("#detail-text")).to_have_text(each["message"])
        highlighted = [
            sum(share for share, opacity in zip(x, marker["opacity"], strict=True) if opacity == 1)
            for x, marker in zip(
                traces(page, "distribution", "x")[:2],
                traces(page, "distribution", "marker"),
                strict=False,
            )
        ]
        evidence = each["evidence"]
        assert highlighted == pytest.approx([evidence["before"], evidence["after"]], abs=0.005)
        page.keyboard.press("Tab")


def test_the_keyboard_walks_the_map_and_the_charts(page, open_report, expect):
    def at(index):
        features = {"price": feature(0.5), "size": feature(index / 100)}
        return snapshot(index, accuracy=index / 10, features=features)

    open_report(map(at, range(10)))
    tab_to(page, "#scores button:has-text('Log loss')")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Log loss", pressed=True)).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Space")
    tab_to(page, "#performance")
    for key, accuracy in [("End", "90.0%"), ("ArrowLeft", "80.0%"), ("Home", "0.0%")]:
        page.keyboard.press(key)
        expect(page.locator("#tooltip")).to_contain_text(f"Model: {accuracy}")
    tab_to(page, "#drift")
    expect(page.locator("#tooltip")).to_be_hidden()
    for key in ("ArrowDown", "Home", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#detail-name")).to_have_text("size")
    assert traces(page, "distribution", "x")[1] == [0.48, 0.52]
    expect(page.locator("#drift")).to_be_focused()


def test_tooltips_fit_a_phone(page, open_report, expect):
    name = "a feature with a very long name " * 3
    raised = alarm(150, feature=name, message=f"The median of {name} rose.")
    page.set_viewport_size({"width": 390, "height": 700})
    open_report(snapshot(n, features={name: feature()}, active=[raised] * n) for n in range(2))
    page.locator("#drift-names button").first.click()
    for chart in ("performance", "drift", "distribution"):
        for across in (0.05, 0.5, 0.95):
            page.mouse.move(0, 0)
            expect(page.locator("#tooltip")).to_be_hidden()
            point_at(page, chart, across, down=0.2)
            expect(page.locator("#tooltip")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_touch_opens_a_tooltip_in_every_panel_and_a_cell_of_the_map(browser, expect, tmp_path):
    write_report(fraud_run()[0], tmp_path / "report.html", "Cards")
    with browser.new_page(viewport={"width": 390, "height": 700}, has_touch=True) as page:
        page.goto((tmp_path / "report.html").as_uri())
        for y in (60, 250, 360):
            page.locator("#performance").tap(position={"x": 150, "y": y})
            expect(page.locator("#tooltip")).to_contain_text("Caught: ")
            page.locator("#performance-note").tap()
            expect(page.locator("#tooltip")).to_be_hidden()
        page.locator("#drift").tap(position={"x": 150, "y": 110})
        expect(page.locator("#detail-name")).to_have_text("Labels")


def test_a_replay_after_a_crash_gets_one_notice(page, open_report, expect):
    resumed = {"notices": [{"kind": "resumed", "row": 150, "message": "Resumed at event 150."}]}
    open_report([snapshot(0), snapshot(1), snapshot(1, run=resumed)])
    expect(page.locator("#notices li")).to_have_text(["Resumed at event 150."])


def test_a_lone_share_gets_an_axis_of_possible_shares(page, open_report):
    alone = snapshot(0, estimated_accuracy=None, frozen_accuracy=None)
    alone["judged"][0] |= {"unchanged": None, "support": {}}
    open_report([alone])
    assert page.evaluate("byId('performance').layout.yaxis.range") == [-0.02, 1.02]


def test_a_run_of_300_events_draws_lines_across_the_chart(page, open_report, expect):
    open_report(plain_run(300))
    line = page.locator("#performance .js-line").last.bounding_box()
    assert line["width"] > 0.95 * page.locator("#performance .ygrid").first.bounding_box()["width"]
    expect(page.locator("#drift")).to_contain_text("the first events form the reference")


@pytest.mark.parametrize("pattern", ["{stem}{n}", "{stem}{n}{stem}", "{n}{stem}"])
def test_long_names_that_differ_in_one_place_are_told_apart(page, open_report, pattern):
    stem = "transaction_amount_in_local_currency_"
    names = [pattern.format(stem=stem, n=n) for n in (1, 2, 12)]
    run = plain_run(500, accuracy=0.5, classes=names)
    run[0]["features"] = {name: feature(edges=None, categories=names) for name in names}
    open_report(run)
    for cells in (
        "#drift-names button:not(.output)",
        "#by-class td:first-child",
        "#confusions tr:first-child th",
    ):
        assert len(set(page.locator(cells).all_inner_texts())) == 3, cells
    assert len(set(page.locator("#distribution .ytick").all_text_contents())) == 4


def test_many_classes_show_their_commonest_confusions(page, open_report, expect):
    run = plain_run(4000, accuracy=0.5, classes=range(40))
    open_report(run)
    for period, scores in [("Lately", run[-1]["recent"]), ("Whole run", run[-1]["totals"])]:
        page.locator("#periods").get_by_text(period).click()
        first = page.locator("#confusions tr").nth(1).locator("td")
        assert first.all_inner_texts()[:3] == list(map(str, scores["confusions"][0]))
        name, (labels, right, predicted) = max(
            scores["by_class"].items(), key=lambda item: item[1][0] - item[1][1]
        )
        shares = [f"{right / labels:.1%}", f"{right / predicted:.1%}"]
        first = page.locator("#by-class tr").nth(1).locator("td")
        expect(first).to_have_text([name, str(labels), *shares])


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
    position = point_at(page, "drift", across=2.5 / 10, down=1.5 * 48 / 230)
    expect(page.locator("#tooltip")).to_contain_text("size: shift 0.250")
    page.mouse.click(*position)
    expect(page.locator("#detail-name")).to_have_text("size")
    assert traces(page, "distribution", "x")[:2] == [[0.5, 0.5], [0.25, 0.75]]
    page.locator("#drift-names").get_by_text("Labels").press("Enter")
    expect(page.locator("#distribution .ytick")).to_have_text(["no", "yes"])


def test_missing_values_get_a_bar_of_their_own(page, open_report, expect):
    open_report([snapshot(0, features={"price": feature(0.0, missing=0.5)})])
    expect(page.locator("#distribution .ytick")).to_have_text(["≤ 1.5", "> 1.5", "(missing)"])
    assert traces(page, "distribution", "x")[:2] == [[0.5, 0.5, 0], [0.25, 0.25, 0.5]]


def test_the_tabs_change_the_score_and_the_span(page, open_report):
    open_report(map(snapshot, range(400)))
    page.get_by_role("button", name="Log loss").click()
    assert traces(page, "performance", "y")[-1] == [0.3] * 100
    page.get_by_role("button", name="Recent").click()
    assert traces(page, "performance", "x")[-1] == list(range(24_050, 40_000, 100))


@pytest.mark.parametrize(
    "text",
    ["<script>x</script>", "<a href=#>x</a>", "<b>x</b>&lt;", "=1+1", "%{x}$a$", "__proto__"],
)
def test_users_text_stays_text(page, open_report, expect, text):
    suspects = [{"event": 3, "label": text, "weight": 0.1}]
    fit = real_run()[-1]["booster"]["windows"][0]["fit"] | {"suspects": suspects}
    compare = fraud_run()[0][-1]["recent"]["compare"] | {"column": text}
    evidence = {"measure": text, "before": 0.1, "after": 0.9, "bins": [text]}
    evidence |= {"reference": [0.1], "current": [0.9]}
    shown = snapshot(
        0,
        key=text,
        classes=[text, "2020-01-01"],
        positive={"class": text, "is_rare": False, "leads": True, "alerts": 1},
        recent=fraud_run()[0][-1]["recent"]
        | {"by_class": {text: [2, 1, 1]}, "confusions": [[text, text, 1]], "compare": compare},
        features={text: feature(kind="categorical", edges=None, categories=[text])},
        active=[alarm(50, feature=text, message=text) | {"evidence": evidence}],
        booster={"importances": {text: 1.0}, "windows": [{"size": 8, "share": 1.0, "fit": fit}]},
    )
    open_report([shown, snapshot(0, key="other")], title=text)
    places = ["h1", "#health", "#key", "#alarms", "#drift-names", "#detail-name", "#suspects"]
    for place in [
        *places,
        "#distribution",
        "#importance-legend",
        "#tiles",
        "#incumbent",
        "#by-class",
        "#performance",
    ]:
        expect(page.locator(place)).to_contain_text(text)
    expect(page.locator("#confusions [title]").first).to_have_attribute("title", text)
    for chart, across, down in [
        ("drift", 0.5, 0.1),
        ("distribution", 0.3, 0.3),
        ("importance", 0.99, 0.1),
        ("performance", 0.5, 0.02),
    ]:
        page.keyboard.press("Escape")
        point_at(page, chart, across, down)
        expect(page.locator("#tooltip")).to_contain_text(text)
    assert page.locator("a").count() == 0


def test_reports_of_nothing_and_of_almost_nothing(page, open_report, expect):
    open_report([])
    expect(page.locator("#health")).to_contain_text("No snapshots")
    nothing = {"state": "warming_up", "distance": None, "reference": None, "current": None}
    bare = snapshot(
        0,
        warming_up=True,
        recent={"labels": 0},
        judged=[],
        classes=[],
        performance={"labels": 0},
        totals={"labels": 0},
        estimated_accuracy=None,
        frozen_accuracy=None,
        features={"notes": nothing | {"kind": "empty", "missing": 1.0}},
        predictions=nothing,
        booster={"windows": [{"size": 256, "share": 1.0, "fit": None}]},
    )
    open_report([bare | {"labels": nothing}])
    expect(page.locator("#health")).to_contain_text("Warming up")
    expect(page.locator("#detail")).to_contain_text("This feature is always empty")
    expect(page.locator("#tiles")).not_to_contain_text("%")
    open_report(plain_run(0, end=lambda monitor: monitor.note("started")))
    expect(page.locator("#health")).to_contain_text("Warming up")
    expect(page.locator("#charts")).to_be_hidden()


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
        assert [50, 150] in traces(page, "performance", "x")

        page.locator("#key").select_option("south")
        expect(health).to_contain_text("Healthy")
        expect(page.locator("#other-keys")).to_contain_text("north: alarm")
        page.reload()
        expect(page.locator("#key")).to_have_value("south")

        assert errors == []
        server.kill()
        expect(health).to_contain_text("The server does not answer")
        assert not is_green(page)
        page.close()
        errors[:] = [error for error in errors if "net::ERR_" not in str(error)]


def test_an_old_file_is_not_shown_as_healthy_now(page, expect, tmp_path):
    path = tmp_path / "snapshots.jsonl"
    path.write_text(lines([snapshot(0)]))
    os.utime(path, (0, time.time() - 3.5 * 3600))
    with dashboard(path) as (url, _):
        page.goto(url)
        expect(page.locator("#health")).to_contain_text(
            "Silent No snapshot has been written for 3 hours"
        )
        page.close()
