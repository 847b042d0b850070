import re
import runpy
import sys
from pathlib import Path

import pytest

from prosar_models import PRESETS, Config

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("packages/*/README.md")])


def text(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(page), flags=re.S | re.M)


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name)
def test_the_python_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A page's `ProSAR()` takes the same path through the code in ten steps as in hundreds.
    monkeypatch.setitem(PRESETS["default"], "train.step_cap", 10)
    exec(compile("\n".join(blocks(page, "python")), page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_follows_the_docstrings():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert text(script["PAGE"]) == script["render"](), "run python docs/make_reference.py"


def test_ci_runs_the_readmes_test_command():
    (command,) = (
        line for line in "".join(blocks(ROOT / "README.md", "sh")).splitlines() if "pytest" in line
    )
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
