import re
import shlex
from pathlib import Path

import pandas as pd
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
