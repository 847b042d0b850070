import dataclasses
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import prosar_dtw
from prosar_cli.app import COMMANDS
from prosar_cli.options import Reading
from prosar_cli.output.terminal import Table, show
from prosar_cli.startup import defer
from prosar_eval import ReadOptions


@pytest.mark.parametrize("command", [*COMMANDS, "data", "data list", "data fetch", "data inspect"])
def test_help_shows_an_example(ok, command):
    assert f"prosar {command}" in ok(*command.split(), "--help").partition("Example")[2]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "prosar_cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "torch", "sklearn", "matplotlib", "numba"}
    assert "Usage: prosar" in done.stdout


def test_version_lists_each_member(ok):
    lines = ok("--version").splitlines()
    assert len(lines) == 6
    assert f"prosar-dtw {prosar_dtw.__version__}" in lines


def test_every_read_option_is_exposed():
    def names(options):
        return {field.name for field in dataclasses.fields(options)}

    assert names(Reading) == names(ReadOptions)


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ("frobnicate", "frobnicate"),
        ("pretrain", "Missing argument"),
        ("pretrain nothing.csv", "nothing.csv"),
        ("pretrain empty.csv", "empty"),
        ("pretrain words.csv", "--columns"),
        ("pretrain infinite.csv", "infinit"),
        ("pretrain etth1", "ETTh1.csv"),
        ("pretrain plant.csv --steps 0", "--steps"),
        ("pretrain plant.csv --set loss.intro=1", "loss.intra"),
        ("pretrain plant.csv --set loss.intra=-1", "loss.intra"),
        ("pretrain plant.csv --set loss.intra", "KEY=VALUE"),
        ("pretrain plant.csv --preset best", "best"),
        ("pretrain plant.csv --device abacus", "abacus"),
        ("pretrain plant.csv --config words.csv", "TOML"),
        ("pretrain plant.csv --config absent.toml", "absent.toml"),
        ("pretrain plant.csv --univariate", "--target"),
        ("pretrain plant.csv --target level", "level"),
        ("pretrain plant.csv --known price", "price"),
        ("pretrain plant.csv --out plant.csv/run", "cannot write"),
        ("pretrain plant.csv --resume --overwrite", "only one"),
        ("eval plant.csv --json plant.csv", "input"),
        ("eval plant.csv --json plant.csv/a.json", "cannot write"),
        ("eval plant.csv --methods magic", "magic"),
        ("eval plant.csv --methods 1nn-dtw", "applies"),
        ("eval plant.csv --shard 3/2", "--shard"),
        ("eval plant.csv --labels-per-class 2", "labels"),
        ("eval plant.csv --datasets Libras", "--datasets"),
        ("eval uea --datasets Librass", "Librass"),
        ("eval uea --datasets etth1", "classification"),
        ("eval uea", "available"),
        ("ablate plant.csv --variants Nothing", "Jitter"),
        ("sweep plant.csv --vary loss.intra=1,-1", "loss.intra"),
        ("embed runs/absent plant.csv --out a.csv", "not a run"),
        ("export --out a.onnx", "no run"),
        ("tables", "no result files"),
        ("data fetch Librass", "Librass"),
        ("data fetch Libras", "Libras"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_run(prosar, own_files, arguments, word):
    Path("empty.csv").touch()
    Path("words.csv").write_text("a,b\nx,y\nz,w\n")
    Path("infinite.csv").write_text("a,b\n" + "1,2\n3,inf\n" * 50)
    outcome = prosar(*arguments.split())
    assert outcome.refused(word), outcome
    assert not list(Path().glob("runs/*/run.json"))


def test_inspect_shows_how_a_file_is_read(ok, make_plant):
    table = make_plant(50)
    table.loc[[3, 4], "flow"] = None
    table.to_csv("plant.csv", index=False)
    lines = [line.split() for line in ok("data", "inspect", "plant.csv").splitlines()]
    assert ["frequency", "h"] in lines
    assert ["steps", "50"] in lines
    figures = [f"{x:.6g}" for x in (table.flow.min(), table.flow.mean(), table.flow.max())]
    assert ["flow", *figures, "2"] in lines


def test_text_from_a_file_stays_text_in_the_terminal(ok, make_plant):
    names = {"flow": "[bold red]flow[/x] :smile:", "drift": "dr\x1b]0;title\x07ift"}
    make_plant(50).rename(columns=names).to_csv("plant.csv", index=False)
    printed = ok("data", "inspect", "plant.csv")
    assert names["flow"] in printed
    assert "\x1b" not in printed
    assert "\x07" not in printed


def test_list_and_fetch_find_named_data(ok, named_data, tmp_path):
    lines = [line.split() for line in ok("data", "list").splitlines()]
    place = str(tmp_path / "named/uea/Libras")
    assert ["Libras", "uea", place] in lines
    assert ["Cricket", "uea", "to", "download"] in lines
    assert place in ok("data", "fetch", "libras")


def test_a_wide_table_continues_below_in_a_narrow_terminal(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "40")
    figures = [f"0.{i}23 ± 0.001" for i in range(6)]
    show(Table("wide", ["name", *"abcdef"], [["row", *figures]]))
    printed = capsys.readouterr().out
    assert all(figure in printed for figure in figures)
    assert printed.count("row") == 3


def test_a_saved_run_is_applied_without_the_heaviest_imports(prosar, own_runs):
    command = ["-m", "prosar_cli", "embed", "runs/plant", "plant.csv", "--out", "e.csv"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command], capture_output=True, text=True, check=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "torch" in imported
    assert not imported & {"numba", "matplotlib", "torch._dynamo"}


def test_a_deferred_module_is_imported_at_its_first_use(tmp_path, monkeypatch):
    (tmp_path / "slow").mkdir()
    (tmp_path / "slow/__init__.py").write_text("")
    (tmp_path / "slow/part.py").write_text("value = 3")
    monkeypatch.syspath_prepend(tmp_path)
    defer("slow")
    early = import_module("slow")
    assert not hasattr(early, "__file__")
    assert import_module("slow.part").value == early.part.value == 3
    assert sys.modules.pop("slow").__file__


def test_a_readers_note_names_its_file_and_appears_once(ok, own_files):
    printed = ok("search", "plant.csv", "--query", "plant.csv", "--steps", 1, "--out", "m.csv")
    (line,) = (line for line in printed.splitlines() if "time from" in line)
    assert "plant.csv" in line
