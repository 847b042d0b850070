"""One self-contained HTML page on a run."""

from prosar_cli.report.page import render_report

__all__ = ["render_report"]
