import re
import runpy
import sys

import pytest
from docs.examples import PAGES, ROOT, blocks

from prosar_models import PRESETS, Config


def text(page):
    return page.read_text(encoding="utf-8")


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_ci_runs_the_readmes_test_command():
    lines = "".join(code for _, code in blocks(ROOT / "README.md")).splitlines()
    (command,) = (line for line in lines if "pytest" in line)
    assert command in text(ROOT / ".ci" / "run")


def test_the_settings_page_gives_every_default():
    def spelled(value):
        return (
            "auto"
            if value is None
            else f"{value:g}"
            if type(value) is float
            else str(value).lower()
        )

    rows = re.findall(
        r"^\| `([\w.]+)` \| (\S+) \| ?(\S*) \|", text(ROOT / "docs/settings.md"), re.M
    )
    paper = PRESETS["paper"]
    assert rows == [
        (key, spelled(value), spelled(paper[key]) if key in paper else "")
        for key, value in Config().flat().items()
    ]


def test_the_augmentation_example_trains_a_classifier(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", "demo", "--steps", "40", "--seeds", "1"])
    runpy.run_path(str(ROOT / "examples" / "supervised_augmentation.py"), run_name="__main__")
    accuracies = re.findall(r"\d\.\d+", capsys.readouterr().out.splitlines()[-1])
    assert len(accuracies) == 3
    assert min(map(float, accuracies)) > 0.8
