"""Stored results as Markdown, and its place in a page that is otherwise written by hand."""

import re
from collections import defaultdict
from dataclasses import replace

from prosar_cli.experiments.records import Record, current
from prosar_cli.experiments.tables import caveats, comparison_tables, variant_tables
from prosar_cli.output.terminal import Table, plain

BEGIN = "<!-- prosar tables: begin -->"
END = "<!-- prosar tables: end -->"


def render(records: list[Record]) -> str:
    """A section for each way of pretraining, split and number of labels."""
    sections: dict[tuple[str, int, str], list[Record]] = defaultdict(list)
    encoderless: dict[tuple[str, int], list[Record]] = defaultdict(list)
    for record in current(records):
        if not record.published:  # it may share its name with a benchmark, or with an older self
            rows = [replace(r, dataset=f"{r.dataset} ({record.data[:6]})") for r in record.rows]
            record = replace(record, rows=rows)
        scope = (record.split, record.labels_per_class or 0)
        if record.training is None:
            encoderless[scope].append(record)
        else:
            tuned = f", best of {record.tuned} settings" if record.tuned else ""
            sections[*scope, record.training.describe() + tuned].append(record)
    for scope in encoderless.keys() - {key[:2] for key in sections}:
        sections[*scope, "methods without an encoder"] = []

    parts = []
    for (split, labels, training), members in sorted(sections.items()):
        plain_runs = [record for record in members if record.variant is None]
        covered = {(row.dataset, row.setting) for record in plain_runs for row in record.rows}
        controls = [
            replace(r, rows=[x for x in r.rows if not members or (x.dataset, x.setting) in covered])
            for r in encoderless[split, labels]
        ]
        comparable = split == "test" and not labels
        heading = [training[0].upper() + training[1:]]
        heading += [f"{labels} labels a class"] if labels else []
        heading += [] if split == "test" else [f"{split} scores"]
        parts.append(f"## {_escaped(', '.join(heading))}")
        tables = comparison_tables(plain_runs + controls, with_published=comparable)
        parts += map(_markdown, tables + variant_tables(members))
        parts += map(_escaped, caveats(members + [record for record in controls if record.rows]))
    return "\n\n".join(parts) + "\n"


def splice(page: str, generated: str) -> str:
    """Replace what lies between the two marks, and nothing else."""
    if page.count(BEGIN) != 1 or page.count(END) != 1 or page.index(END) < page.index(BEGIN):
        raise ValueError(f"the page needs one line {BEGIN} and, below it, one line {END}")
    return f"{page[: page.index(BEGIN)]}{BEGIN}\n\n{generated}\n{page[page.index(END) :]}"


def _markdown(table: Table) -> str:
    rule = ["---"] * table.labels + ["---:"] * (len(table.header) - table.labels)
    lines = [map(_escaped, table.header), rule, *(map(_escaped, row) for row in table.rows)]
    grid = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    notes = " ".join(map(_escaped, table.notes))
    return f"### {_escaped(table.title)}\n\n{grid}\n\n{notes}".rstrip()


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*|<>\[\]]", r"\\\g<0>", plain(text))
