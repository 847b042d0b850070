import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

from prosar_cli.app import COMMANDS, app

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.S | re.M)


def test_the_walk_through_runs_on_the_files_that_it_generates(ok):
    exec(blocks("own-data.md", "python")[0], {})
    for line in "".join(blocks("own-data.md", "sh")).splitlines():
        _, *arguments = shlex.split(line)
        trains = arguments[0] != "data" and not arguments[1].startswith("runs/")
        ok(*arguments, *(["--steps", 2] if trains else []))
    assert "Did pretraining help?" in Path("plant.html").read_text(encoding="utf-8")
    assert pd.read_csv("next.csv").time[0] == "2025-03-31 00:00:00"
    fault = pd.read_csv("faults.csv").iloc[0]
    assert "2025-04-05" < fault.start <= fault.peak < "2025-04-07"
    assert pd.read_csv("matches.csv").start[0] == "2025-04-05 00:00:00"
    assert len(pd.read_parquet("days.parquet")) == 30
    assert (pd.read_csv("labels.csv").label == ["good", "worn"] * 20).mean() > 0.9


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("prosar ")]


PAGES = ["../README.md", "figures.md", *sorted(f"guides/{p.name}" for p in DOCS.glob("guides/*"))]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_on_a_page_run(page, ok, make_plant):
    for name in ("plant", "sales", "today", "last-month"):
        make_plant().to_csv(f"{name}.csv", index=False)
    cycle, step = np.divmod(np.arange(12 * 128), 128)
    current = np.sin(step / (4 + cycle % 2)) + np.random.default_rng(0).normal(0, 0.1, len(step))
    cycles = pd.DataFrame({"id": cycle, "time": step, "current": current})
    for name in ("cycles", "new"):
        cycles.to_csv(f"{name}.csv", index=False)
    cycles.assign(label=cycle % 2).to_csv("known.csv", index=False)
    cycles[["current"]].to_csv("day.csv", index=False)
    for arguments in commands(page):
        on_a_file = arguments[0] == "pretrain" or "".join(arguments[1:2]).endswith(".csv")
        ok(*arguments, *(["--steps", 2] if on_a_file else []))
        if "--out" in arguments:
            assert Path(arguments[arguments.index("--out") + 1]).stat().st_size


def test_the_reference_names_every_option():
    pages = [DOCS / "cli.md", *DOCS.glob("guides/*.md")]
    reference = "".join(page.read_text(encoding="utf-8") for page in pages)
    commands = get_command(app).commands
    options = {
        option
        for name in set(COMMANDS) - {"report"}
        for parameter in commands[name].params
        for option in parameter.opts
        if option.startswith("--")
    }
    assert "--shard" in options
    assert {option for option in options if not re.search(rf"`[^`]*{option}\b", reference)} == set()
