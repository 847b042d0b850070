import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from docs.examples import PAGES, ROOT, blocks, commands, run, write_example_files
from typer.main import get_command

from prosar_cli.app import COMMANDS, app
from prosar_eval import BENCHMARKS, UCR, UEA
from prosar_models import PRESETS

# A command that names one of these needs downloads and hours, so only its options are checked.
BENCHMARK_NAMES = {"uea", "nine", "forecast", *map(str.lower, [*BENCHMARKS, *UEA, *UCR])} - {"demo"}
# After four steps, the search misses one of the six occurrences that its guide shows.
FULLY_TRAINED = {"search"}


def our_commands(language, text):
    found = commands(language, text)
    return [(line, shown) for line, shown in found if re.match(r"(\S*/)?prosar |head ", line)]


def has_examples(page):
    return any(block[0] == "python" or our_commands(*block) for block in blocks(page))


def needs_benchmarks(arguments):
    if arguments[0] in ("pretrain", "eval", "ablate", "sweep"):
        return arguments[1].lower() in BENCHMARK_NAMES
    return arguments[0] == "reproduce"


def check_options(arguments):
    command = get_command(app)
    while hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    # A shell variable of one letter stands for further options.
    command.make_context("prosar", [word for word in arguments if not re.fullmatch(r"\$.", word)])


def run_commands(block):
    """Run a block's commands. Those after one on a benchmark would need its results."""
    on_benchmarks = False
    for line, shown in block:
        program, *arguments = shlex.split(line, comments=True)
        on_benchmarks = on_benchmarks or needs_benchmarks(arguments)
        if on_benchmarks:
            check_options(arguments)
            continue
        printed = run(line)
        if program == "head":
            assert printed.splitlines()[0] == shown.splitlines()[0]
        if "--out" in arguments:
            assert Path(arguments[arguments.index("--out") + 1]).stat().st_size


@pytest.fixture
def run_page(prosar, monkeypatch):
    """Run a page's examples in order, in a folder that holds the example files."""
    write_example_files()
    Path("examples").symlink_to(ROOT / "examples")

    def run_examples(page):
        # Training takes the same path through the code in a few steps as in hundreds.
        if page.stem not in FULLY_TRAINED:
            for preset in PRESETS.values():
                monkeypatch.setitem(preset, "train.step_cap", 4)
        names = {"__name__": "__main__"}
        for language, text in blocks(page):
            if language == "python":
                exec(compile(text, page, "exec"), names)
            run_commands(our_commands(language, text))

    return run_examples


def check_anomalies():
    fault = pd.read_csv("faults.csv").iloc[0]
    assert "2025-04-05" < fault.start <= fault.peak < "2025-04-06"
    assert fault.channels == "pressure"


def check_motifs():
    assert pd.read_csv("motifs.csv").motif.value_counts().tolist() == [6, 6]


def check_own_data():
    assert pd.read_csv("next.csv").time[0] == "2025-03-31 00:00:00"
    check_anomalies()
    assert len(pd.read_parquet("days.parquet")) == 30
    assert "Did pretraining help?" in Path("plant.html").read_text(encoding="utf-8")


def check_classification():
    found = pd.read_csv("labels.csv")
    assert found.label[:6].tolist() == ["good", "worn", "leaking"] * 2
    assert found.unfamiliar.tolist() == [False] * 6 + [True]
    assert pd.read_csv("spans.csv").label.tolist() == ["good"] * 4 + ["worn"] * 2


def check_clustering():
    kinds = pd.read_csv("clusters.csv").cluster.to_numpy().reshape(20, 3)
    assert (kinds == kinds[0]).all()
    assert len(set(kinds[0])) == 3


def check_search():
    distances = pd.read_csv("matches.csv").distance
    assert distances[1:].diff().idxmax() == 6


# What a page says that its commands find in the example files.
CLAIMS = {
    "own-data": check_own_data,
    "anomalies": check_anomalies,
    "motifs": check_motifs,
    "classification": check_classification,
    "clustering": check_clustering,
    "search": check_search,
}
# `prosar tables` would rewrite this page, from the results in the repository.
GENERATED = ROOT / "docs" / "tables.md"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if has_examples(page) and page != GENERATED],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_a_pages_examples_run(page, run_page):
    run_page(page)
    if page.stem in CLAIMS:
        CLAIMS[page.stem]()


def test_the_manual_names_every_option():
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/**/*.md"))
    commands = get_command(app).commands
    options = {
        option
        for name in set(COMMANDS) - {"report"}
        for parameter in commands[name].params
        for option in parameter.opts
        if option.startswith("--")
    }
    assert "--shard" in options
    assert {option for option in options if not re.search(rf"`[^`]*{option}\b", manual)} == set()
