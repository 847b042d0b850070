"""The report, as a real browser shows it."""

import os
import shutil
from copy import copy
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from prosar_cli.report.facts import health_warnings
from prosar_cli.report.gallery import line_path
from prosar_cli.runs import Run
from prosar_eval import Result


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None or find_spec("playwright") is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("the gallery's tests need chromium on PATH, and playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open a page, which must then ask for nothing else and raise no error or dialog."""
    contexts, trouble = [], []

    def open_page(path, **options):
        contexts.append(browser.new_context(offline=True, **options))
        page, address = contexts[-1].new_page(), Path(path).resolve().as_uri()
        own = (address, "data:")
        page.on("request", lambda r: r.url.startswith(own) or trouble.append(r.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []


def test_choosing_a_prototype_shows_its_series_and_their_segments(ok, visit):
    ok("pretrain", "demo", "--steps", 2)
    ok("report")
    run = Run.open()
    data = run.source().train
    found = run.model("cpu").segment(data)
    second = np.argsort(-np.bincount(found.prototype), kind="stable")[1]
    members = [i for i in np.argsort(found.distance) if found.prototype[i] == second]
    page = visit("runs/demo/report.html")
    tabs, panel = page.get_by_role("tab"), page.get_by_role("tabpanel")

    tabs.nth(1).click()
    assert panel.count() == 1
    assert panel.locator("figcaption b").all_inner_texts() == [
        f"prototype {second}",
        *(f"series {i} ({data.labels[i]})" for i in members[:7]),
    ]
    shaded = panel.locator(".segments").first.evaluate(
        "(path, xs) => xs.map((x) => path.isPointInFill(new DOMPoint(x, 45)))",
        ((np.arange(128) + 0.5) * 600 / 128).tolist(),
    )
    assert shaded == found.mask[members[0]].tolist()

    last = tabs.count() - 1
    for key, place in [("ArrowRight", 2), ("Home", 0), ("ArrowLeft", last), ("ArrowRight", 0)]:
        page.keyboard.press(key)
        assert page.locator(":focus").inner_text() == tabs.nth(place).inner_text()
        assert page.get_by_role("tab", selected=True).inner_text() == tabs.nth(place).inner_text()
        assert panel.get_attribute("id") == tabs.nth(place).get_attribute("aria-controls")
    assert page.locator("img").evaluate("(image) => image.naturalWidth") > 0
    assert Path("runs/demo/report.html").stat().st_size < 500_000

    plain = visit("runs/demo/report.html", java_script_enabled=False)
    assert plain.locator(".panel:visible").count() == last + 1


def test_names_stay_text_and_a_phone_needs_no_sideways_scrolling(ok, visit, odd_table, odd_names):
    odd_table.to_csv("<b>&amp;.csv", index=False)
    ok("pretrain", "<b>&amp;.csv", "--steps", 2)
    ok("report", "--out", "odd.html")
    page = visit("odd.html", viewport={"width": 360, "height": 700})

    assert page.title().startswith("<b>&amp;")
    assert page.locator("script").count() == 1
    assert page.locator("#data tbody th").all_inner_texts() == odd_names
    assert (
        page.locator("figure").first.locator(".lane span:first-child").all_inner_texts()[:3]
        == odd_names
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.usefixtures("own_runs")
def test_the_page_holds_the_data_the_results_and_no_private_path(ok):
    run = Run.open("runs/plant")
    scores = {"prosar": 0.123, "untrained": 0.456, "linear": 0.789}
    run.keep_results(
        [Result("plant", "multivariate", m, 0, 24, "mse", v) for m, v in scores.items()]
    )
    ok("report", "runs/plant")
    page = Path("runs/plant/report.html").read_text(encoding="utf-8")

    for text in (
        *scores,
        *map(str, scores.values()),
        "2024-01-01 to 2024-01-25 23:00",
        "loss.intra",
    ):
        assert text in page
    assert f"{run.source().train.values[0, :, 0].max():.6g}" in page
    assert str(Path(run.data.source).parent) not in page


def test_a_line_breaks_at_gaps_and_keeps_a_lone_value():
    assert line_path(np.array([0, 1, np.nan, 0.5, np.nan, np.nan])) == "M50 90l100-90M350 45l0 0"


def test_a_collapse_and_an_unfinished_run_are_called_out(demo):
    model = copy(demo[0])
    assert health_warnings(SimpleNamespace(finished=True), model) == []
    model.history_ = [replace(model.history_[-1], latent_in_use=1)]
    unfinished, collapsed = health_warnings(SimpleNamespace(finished=False), model)
    assert "not finished" in unfinished
    assert "collapsed" in collapsed
