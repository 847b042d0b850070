"""The `prosar` command: its subcommands, and how errors reach the user."""

import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from prosar_cli.commands import (
    ablate,
    anomalies,
    classify,
    data,
    embed,
    evaluate,
    export,
    forecast,
    pretrain,
    report,
    search,
    segments,
    sweep,
    tables,
    viz,
)
from prosar_cli.options import grouped

COMMANDS: dict[str, Callable[..., None]] = {
    "pretrain": pretrain.pretrain,
    "embed": embed.embed,
    "forecast": forecast.forecast,
    "classify": classify.classify,
    "anomalies": anomalies.anomalies,
    "segments": segments.segments,
    "search": search.search,
    "export": export.export,
    "report": report.report,
    "eval": evaluate.evaluate,
    "ablate": ablate.ablate,
    "sweep": sweep.sweep,
    "tables": tables.tables,
}
_INTERRUPTED = 130  # the status that Typer gives for Ctrl-C
_MEMBERS = ("dtw", "augment", "proto", "models", "eval", "cli")

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _name, _command in COMMANDS.items():
    app.command(_name)(grouped(_command))
app.add_typer(data.app, name="data")
app.add_typer(viz.app, name="viz")


def _print_versions(asked: bool) -> None:
    if asked:
        from prosar_cli.terminal import say

        # The bundle installs no metadata for its members, so each is asked itself.
        for member in _MEMBERS:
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
      prosar eval demo
      prosar pretrain plant.csv
      prosar forecast runs/plant plant.csv --horizon 24 --out next.csv
    """
    if context.invoked_subcommand != "pretrain" and "LOCAL_RANK" in os.environ:
        # Only pretrain shares its work under torchrun; the first process does any other alone.
        if os.environ.get("RANK", "0") != "0":
            raise typer.Exit
        os.environ["WORLD_SIZE"] = "1"


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run one command. Bad input ends in one line on standard error and a non-zero status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        status = app(arguments or ["--help"], prog_name="prosar", standalone_mode=False)
    except (typer.TyperException, ValueError, OSError, FloatingPointError, MemoryError) as error:
        from prosar_cli.terminal import explain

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
    from prosar_cli.terminal import complain

    complain(line)
