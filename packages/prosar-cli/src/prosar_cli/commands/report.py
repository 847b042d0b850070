"""`prosar report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from prosar_cli.options import Channels, LatestRun, comma_list


def report(
    run: LatestRun = None,
    *,
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Where to write; by default RUN/report.html.")
    ] = None,
    channels: Channels = None,
) -> None:
    """Write one HTML page on a run, which opens offline.

    \b
    Example:
      prosar report runs/plant --out plant.html
    """
    from prosar_cli.output.files import check_output
    from prosar_cli.output.terminal import say
    from prosar_cli.runs import Run
    from prosar_eval.data.files import atomic

    opened = Run.open(run)
    out = out or opened.folder / "report.html"
    check_output(out, suffixes=[".html"], inputs=opened.files)

    from prosar_cli.report import render_report

    page = render_report(opened, channels=None if channels is None else comma_list(channels))
    with atomic(out) as draft:
        draft.write_text(page, encoding="utf-8")
    say(f"Wrote {out}")
