import json
from pathlib import Path

import pytest

from prosar_cli.experiments.pages import LATEX, MARKDOWN
from prosar_cli.experiments.records import Record
from prosar_cli.runs.configuration import TrainingConfig
from prosar_eval import NINE, Result

BEGIN, END = MARKDOWN.begin, MARKDOWN.end


def store(name, method, scores, *, preset="default", **fields):
    """One result file; `scores` maps a dataset to an accuracy a seed."""
    rows = [
        Result(dataset, None, method, seed, None, "accuracy", value)
        for dataset, values in scores.items()
        for seed, value in enumerate(values)
    ]
    Record(rows, TrainingConfig(preset), **fields).write(Path(f"runs/results/{name}.json"))


def cells(page, heading, row):
    """The first row of that name under a heading, by column."""
    lines = [text for text in page.partition(heading)[2].splitlines() if text.startswith("|")]
    header, *body = ([cell.strip() for cell in text.split("|")[1:-1]] for text in lines)
    return dict(zip(header, next(found for found in body if found[0] == row), strict=True))


def test_means_spreads_ranks_and_blanks(ok):
    store("a", "prosar", {"A": [0.8, 0.9], "B": [0.5, 0.7]})
    store("b", "probe", {"A": [0.85], "B": [0.9]})
    store("c", "untrained", {"A": [0.1]})
    page = ok("tables")
    assert cells(page, "## Default", "B") == {
        "dataset": "B",
        "prosar": "0.600 ± 0.141 (2)",
        "probe": "0.900",
        "untrained": "",
    }
    mean = cells(page, "## Default", "mean of all 2")
    assert (mean["prosar"], mean["untrained"]) == ("0.725 ± 0.106 (2)", "")
    ranks = cells(page, "## Default", "average rank")
    assert (ranks["prosar"], ranks["probe"], ranks["untrained"]) == ("1.75", "1.25", "")


def test_errors_are_averaged_over_horizons_and_lower_ranks_first(ok):
    rows = [Result("ETTh1", "univariate", "probe", 0, h, "mse", h / 1000) for h in (24, 48)]
    Record(rows, TrainingConfig()).write(Path("runs/results/a.json"))
    page = ok("tables")
    assert cells(page, "univariate", "ETTh1")["probe"] == "0.036"
    assert cells(page, "protocol", "ETTh1")[r"ProSAR\*"] == "0.068"
    assert cells(page, "protocol", "average rank")["probe"] == "1.00"


def test_presets_few_labels_ablations_and_outside_methods_have_their_places(ok):
    store("a", "probe", {name: [0.9] for name in NINE})
    store("h", "prosar", {name: [0.95] for name in NINE})
    store("b", "probe", {name: [0.8] for name in NINE}, preset="paper")
    store("c", "probe", {name: [0.7] for name in NINE}, variant="Jitter")
    store("d", "probe", {"Libras": [0.6]}, labels_per_class=5)
    store("e", "probe", {"Libras": [0.1]}, published=False, data="abcdef12")
    row = vars(Result("Libras", None, "minirocket", None, None, "accuracy", 0.55))
    Path("outside").mkdir()
    Path("outside/m.json").write_text(
        json.dumps({"format": 1, "labels_per_class": 5, "rows": [row]})
    )
    page = ok("tables", "runs/results", "outside")
    nine = cells(page, "protocol", "mean of the nine")
    assert "prosar" not in nine
    assert (nine["probe"], nine[r"ProSAR\*"], nine[r"TS2Vec\*"]) == ("0.900", "0.931", "0.903")
    assert cells(page, "protocol", "Libras (abcdef)")[r"ProSAR\*"] == ""
    assert cells(page, "## Paper", "Libras")["probe"] == "0.800"
    assert cells(page, "Variants", "Jitter")["probe accuracy"] == "0.700"
    few = cells(page, "5 labels a class", "Libras")
    assert few == {"dataset": "Libras", "probe": "0.600", "minirocket": "0.550"}


def test_seeds_from_earlier_defaults_are_not_mixed_in(ok):
    store("a", "probe", {"A": [0.9]}, design="new", written=2.0)
    store("b", "probe", {"A": [0.1, 0.2]}, design="old", written=1.0)
    assert cells(ok("tables"), "## Default", "A")["probe"] == "0.900"


def test_only_the_marked_part_of_a_page_is_replaced(prosar, ok):
    store("a", "probe", {"A": [0.25]})
    page = Path("results.md")
    page.write_text("By hand.\n")
    assert prosar("tables", "--out", page).refused(BEGIN)
    assert page.read_text() == "By hand.\n"
    page.write_text(f"Above.\n{BEGIN}\nstale\n{END}\nBelow.\n")
    ok("tables", "--out", page)
    once = page.read_text()
    assert once.startswith(f"Above.\n{BEGIN}")
    assert once.endswith(f"{END}\nBelow.\n")
    assert "stale" not in once
    assert "0.250" in once
    ok("tables", "--out", page)
    assert page.read_text() == once


@pytest.mark.parametrize("content", ["{", "[]", '{"format": 1, "rows": [{"value": 1}]}'])
def test_a_damaged_result_file_is_named(prosar, content):
    Path("bad.json").write_text(content)
    assert prosar("tables", ".").refused("bad.json")


def outside(method, datasets):
    rows = [vars(Result(name, None, method, 0, None, "accuracy", 0.5)) for name in datasets]
    Path("runs/results").mkdir(parents=True, exist_ok=True)
    Path("runs/results/outside.json").write_text(json.dumps({"format": 1, "rows": rows}))


def test_another_tools_results_stand_under_its_name_and_none_is_dropped(ok):
    outside("mine", ["A", "B"])
    assert ok("tables").startswith("## mine\n")
    store("a", "probe", {"A": [0.25]})
    page = ok("tables")
    assert cells(page, "## Default", "A") == {"dataset": "A", "probe": "0.250", "mine": "0.500"}
    assert cells(page, "## mine", "B")["mine"] == "0.500"


def test_latex_keeps_names_as_text_and_spares_an_unmarked_file(prosar, ok):
    store("a", "probe", {"[a_b] 5%": [0.2, 0.4]})
    outside(r"\input{x} & $y^2$", ["[a_b] 5%"])
    ok("tables", "--out", "tables.tex")
    lines = Path("tables.tex").read_text().splitlines()
    assert (lines[0], lines[-1]) == (LATEX.begin, LATEX.end)
    assert lines[lines.index(r"\toprule") + 1 :][:3] == [
        r"dataset & probe & \textbackslash{}input\{x\} \& \$y\textasciicircum{}2\$ \\",
        r"\midrule",
        r"{[}a\_b] 5\% & 0.300 $\pm$ 0.141 (2) & 0.500 \\",
    ]
    Path("paper.tex").write_text("My paper")
    assert prosar("tables", "--out", "paper.tex").refused(LATEX.begin)
    assert Path("paper.tex").read_text() == "My paper"
