"""The `prosar` command: its subcommands, and how errors reach the user."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated, NoReturn

import typer

from prosar_cli import MEMBERS
from prosar_cli.commands import data, viz
from prosar_cli.options import ARGUMENTS, grouped, without_folders
from prosar_cli.startup import prepare_process

# Each command is the function of its name in the module of that name, unless it is renamed here.
COMMANDS = (
    "pretrain",
    "forecast",
    "anomalies",
    "motifs",
    "classify",
    "cluster",
    "embed",
    "segments",
    "search",
    "export",
    "report",
    "eval",
    "ablate",
    "sweep",
    "reproduce",
    "tables",
)
_MODULES = {"eval": "evaluate"}
_INTERRUPTED = 130  # the status that Typer gives for Ctrl-C

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _name in COMMANDS:
    _module = import_module(f"prosar_cli.commands.{_MODULES.get(_name, _name)}")
    app.command(_name)(grouped(getattr(_module, _MODULES.get(_name, _name))))
app.add_typer(data.app, name="data")
app.add_typer(viz.app, name="viz")


def _print_versions(asked: bool) -> None:
    if asked:
        from prosar_cli.output.terminal import say

        # The bundle installs no metadata for its members, so each is asked itself.
        for member in MEMBERS:
            say(f"prosar-{member} {import_module(f'prosar_{member}').__version__}")
        raise typer.Exit


@app.callback()
def _start(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_versions,
            is_eager=True,
            help="List each package's version.",
        ),
    ] = False,
) -> None:
    """Learn representations of time series without labels, and put them to use.

    \b
    Example:
      prosar forecast plant.csv --horizon 24 --out next.csv
      prosar eval plant.csv
      prosar report
    """
    from prosar_cli.output.terminal import NOTED

    NOTED.clear()
    if context.invoked_subcommand != "pretrain" and "LOCAL_RANK" in os.environ:
        # Only pretrain shares its work under torchrun; the first process does any other alone.
        if os.environ.get("RANK", "0") != "0":
            raise typer.Exit
        os.environ["WORLD_SIZE"] = "1"


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run one command. Bad input ends in one line on standard error and a non-zero status."""
    if isinstance(sys.stdout, TextIOWrapper):  # its encoding may lack letters of the user's names
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None:
        prepare_process()
    words = list(sys.argv[1:] if arguments is None else arguments)
    ARGUMENTS[:] = without_folders(words)
    try:
        status = app(words or ["--help"], prog_name="prosar", standalone_mode=False)
    except (typer.TyperException, ValueError, OSError, FloatingPointError, MemoryError) as error:
        from prosar_cli.output.terminal import explain

        if isinstance(error, typer.TyperException):
            _complain(f"Error: {' '.join(error.format_message().split())} (see --help)")
            sys.exit(error.exit_code)
        _complain(f"Error: {explain(error)}")
        sys.exit(1)
    if status == _INTERRUPTED:
        _complain(
            "Interrupted. pretrain continues with --resume; eval, ablate and sweep when repeated"
        )
    sys.exit(status or 0)


def _complain(line: str) -> None:
    from prosar_cli.output.terminal import complain

    complain(line)
