"""The report, as a real browser shows it."""

import os
import re
import shlex
import shutil
from collections import Counter
from copy import copy
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from prosar_cli.experiments.verdict import verdict
from prosar_cli.report.facts import health_warnings
from prosar_cli.report.gallery import line_path
from prosar_cli.report.tasks import repeating, tasks_done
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
    assert page.locator("img").first.evaluate("(image) => image.naturalWidth") > 0
    assert Path("runs/demo/report.html").stat().st_size < 500_000

    assert (
        f"{len(set(found.prototype))} of {len(run.model().prototypes_)} prototypes"
        in page.inner_text("#prototypes")
    )
    assert tabs.count() == min(24, len(set(found.prototype)))
    for label, count in Counter(data.labels[members]).most_common(2):
        assert f"{label}: {count / len(members):.0%}" in tabs.nth(1).inner_text()
    tabs.nth(last).click()
    page.emulate_media(media="print")
    (printed,) = page.locator(".panel:visible").all()
    assert printed.get_attribute("id") == tabs.nth(last).get_attribute("aria-controls")
    assert printed.locator("figure:visible").count() == printed.locator("figure").count()
    assert page.locator(".settings li:visible").count() == len(run.config)
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 6

    plain = visit("runs/demo/report.html", java_script_enabled=False)
    assert plain.locator(".panel:visible").count() == last + 1
    plain.emulate_media(media="print")
    assert plain.locator(".panel:visible").count() == 3

    phone = visit("runs/demo/report.html", viewport={"width": 390, "height": 800})
    nearest = phone.get_by_role("tabpanel").locator("figure").nth(1)
    for choose in (phone.get_by_role("tab").nth(1).click, lambda: phone.keyboard.press("End")):
        phone.evaluate("scrollTo(0, 0)")
        choose()
        box = nearest.bounding_box()
        assert 0 <= box["y"] <= 801 - box["height"]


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
        "An example forecast",
    ):
        assert text in page
    assert f"{run.source().train.values[0, :, 0].max():.6g}" in page
    assert str(Path(run.data.source).parent) not in page


def test_the_verdict_comes_first_and_the_page_suits_a_phone_at_night(ok, visit, own_files):
    ok("forecast", Path("plant.csv").resolve(), "--steps", 1, "--out", "next.csv")
    ok("eval", "plant.csv", "--steps", 1, "--seeds", 2, "--horizon", 6)
    ok("report", "--out", "plant.html")
    page = visit("plant.html", viewport={"width": 390, "height": 800}, color_scheme="dark")

    verdict = page.inner_text("section:first-of-type")
    assert all(words in verdict for words in ("Did pretraining help?", "baseline?", "MASE", "(2)"))
    assert "One seed" not in verdict
    assert "prosar forecast plant.csv --steps 1 --out next.csv" in page.inner_text("#settings")
    assert str(Path.cwd()) not in page.content()
    pictures = page.locator("img:visible")
    assert pictures.count() == 2
    assert all(picture.bounding_box()["width"] <= 390 for picture in pictures.all())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    # A picture that is hardly shrunk keeps its text at over 10 pixels.
    assert all(p.evaluate("(i) => i.width / i.naturalWidth") > 0.95 for p in pictures.all())
    assert all(
        t.evaluate("(t) => t.scrollWidth <= t.clientWidth") for t in page.locator(".scroll").all()
    )
    broken = """() => [...document.querySelectorAll("td, dd")].filter((cell) => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return /^[-\\d.,%]+$/.test(cell.innerText) && range.getClientRects().length > 1;
    }).length"""
    assert page.evaluate(broken) == 0
    colours = "() => getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(colours) == "rgb(20, 20, 20)"
    page.emulate_media(media="print")
    assert page.evaluate(colours) == "rgb(255, 255, 255)"


def test_the_reports_command_repeats_the_run(ok, make_plant):
    make_plant(200).to_csv("a b.csv", index=False, sep="|")
    options = ["--seed", 3, "--set", "loss.intra=0.3", "--set", "data.window=auto", "--header"]
    ok("pretrain", "a b.csv", "--steps", 1, "--delimiter", "|", "--target", "flow", *options)
    first = Run.open()
    ok(*shlex.split(repeating(first, "pretrain"))[1:], "--out", "again")
    assert replace(Run.open(), folder=first.folder, weights=first.weights) == first


def test_a_task_whose_file_has_changed_keeps_its_table_and_loses_its_picture(
    ok, own_runs, make_plant
):
    make_plant(500).to_csv("new.csv", index=False)
    ok("forecast", "runs/plant", "new.csv", "--out", "next.csv")
    make_plant(501).to_csv("new.csv", index=False)
    (task,) = tasks_done(Run.open("runs/plant"))
    assert (task.name, task.picture, bool(task.tables)) == ("forecast: new.csv", None, True)


@pytest.mark.parametrize(
    ("metric", "ours", "control", "tested", "answer"),
    [
        ("mse", [0.5], [0.6], None, "It seems so"),
        ("mse", [0.5, 0.51, 0.49], [0.6, 0.6, 0.6], None, "Yes"),
        ("mse", [0.4, 0.7, 0.5], [0.6, 0.6, 0.6], None, "No clear"),
        ("mse", [0.7, 0.71], [0.6, 0.611], None, "No, worse"),
        ("mse", [0.5, 0.5], [0.6, 0.6], None, "On these rows, yes"),
        ("accuracy", [0.9], [0.8], 20, "No clear"),
        ("accuracy", [0.9], [0.8], 2000, "Yes"),
        ("accuracy", [0.9], [0.9], 2000, "No difference"),
    ],
)
def test_the_verdict_weighs_a_gain_against_noise(metric, ours, control, tested, answer):
    rows = [
        Result("a", None, method, seed, None, metric, value)
        for method, values in (("prosar", ours), ("untrained", control))
        for seed, value in enumerate(values)
    ]
    answers = verdict(rows, tested)
    if metric == "accuracy":
        assert answers["Did pretraining help?"].startswith(answer)
    else:
        assert answers["Does the forecasting network's training help?"].startswith(answer)
        assert answers["Did pretraining help?"].startswith("Forecasts do not use it")


def test_a_line_breaks_at_gaps_and_keeps_a_lone_value():
    assert line_path(np.array([0, 1, np.nan, 0.5, np.nan, np.nan])) == "M50 90l100-90M350 45l0 0"


def test_a_collapse_and_an_unfinished_run_are_called_out(demo):
    model = copy(demo[0])
    assert health_warnings(SimpleNamespace(finished=True), model) == []
    model.history_ = [replace(model.history_[-1], latent_in_use=1)]
    unfinished, collapsed = health_warnings(SimpleNamespace(finished=False), model)
    assert "not finished" in unfinished
    assert "collapsed" in collapsed


def test_the_report_shows_every_task_on_the_file_and_which_used_pretraining(ok, own_files):
    ok("motifs", "plant.csv", "--out", "motifs.csv")
    ok("report")
    page = Path("runs/plant/report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("motifs: plant.csv", "needed no pretraining", "<img"))
    assert "train.steps" not in page
    assert not Path("runs/plant/model.safetensors").exists()

    ok("pretrain", "plant.csv", "--steps", 1)
    ok("cluster", "plant.csv", "--steps", 2, "--window", 24, "--out", "days.csv")  # other weights
    for run in ("runs/plant", Run.open().folder):
        ok("report", run, "--out", "page.html")
        page = Path("page.html").read_text(encoding="utf-8")
        motifs, clusters = page.split('<h3 id="task-')[1:]
        assert all(text in motifs for text in ("motifs: plant.csv", "needed no pretraining"))
        assert all(text in clusters for text in ("cluster: plant.csv", "that was pretrained"))
