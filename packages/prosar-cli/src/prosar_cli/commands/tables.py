"""`prosar tables`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from prosar_cli.experiments.options import JobOptions


def tables(
    folders: Annotated[
        list[Path] | None,
        Argument(
            metavar="[FOLDER]...",
            help=f"Folders of result files; by default {JobOptions.results}.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A new .md or .tex file, or one with a marked part."),
    ] = None,
) -> None:
    """Turn stored results into Markdown or LaTeX tables.

    \b
    Example:
      prosar tables runs/results --out docs/tables.md
      prosar tables --out tables.tex
    """
    from prosar_cli.experiments.pages import BY_SUFFIX, MARKDOWN
    from prosar_cli.experiments.records import Record
    from prosar_cli.output.files import check_output
    from prosar_cli.output.terminal import say
    from prosar_eval.data.files import atomic

    records = []
    for folder in folders or [JobOptions.results]:
        if not (files := sorted(folder.glob("*.json"))):
            raise FileNotFoundError(f"{folder} holds no result files; `prosar eval` writes them")
        records += [Record.read(file) for file in files]
    if out is None:
        echo(MARKDOWN.render(records), nl=False)
        return
    check_output(out, suffixes=BY_SUFFIX)
    page = out.read_bytes().decode() if out.exists() else None
    with atomic(out) as draft:
        draft.write_bytes(BY_SUFFIX[out.suffix.lower()].splice(page, records).encode())
    say(f"Wrote {out} from {len(records)} result files")
