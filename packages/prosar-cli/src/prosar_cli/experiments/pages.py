"""Stored results as Markdown or LaTeX, and their place in a page that is written by hand."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from prosar_cli.experiments.records import Record, current
from prosar_cli.experiments.tables import caveats, comparison_tables, variant_tables
from prosar_cli.output.terminal import Table, plain
from prosar_eval.protocols.results import BASELINES


@dataclass(frozen=True)
class Section:
    heading: str
    tables: list[Table]
    notes: list[str]


def sections(records: list[Record]) -> list[Section]:
    """A section for each split, number of labels and way of pretraining."""
    scopes: dict[tuple[str, int], list[Record]] = defaultdict(list)
    for record in current(records):
        if not record.published:  # it may share its name with a benchmark, or with an older self
            rows = [replace(r, dataset=f"{r.dataset} ({record.data[:6]})") for r in record.rows]
            record = replace(record, rows=rows)
        scopes[record.split, record.labels_per_class or 0].append(record)

    found = []
    for (split, labels), members in sorted(scopes.items()):
        scope = f", {labels} labels a class" if labels else ""
        scope += "" if split == "test" else f", {split} scores"
        for heading, compared in _comparisons(members):
            full = [record for record in compared if record.variant is None]
            tables = comparison_tables(full, with_published=split == "test" and not labels)
            tables += variant_tables([record for record in compared if record.training])
            found.append(Section(heading + scope, tables, caveats(compared)))
    return found


def _comparisons(records: list[Record]) -> Iterator[tuple[str, list[Record]]]:
    """Each way of pretraining ProSAR, beside all other methods on the same datasets.

    If one of those others has a dataset that ProSAR lacks, they also get a section of their own.
    """
    others = [record for record in records if record.training is None]
    ours: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        if record.training is not None:
            tuned = f", best of {record.tuned} settings" if record.tuned else ""
            ours[record.training.describe() + tuned].append(record)

    shown: set[tuple[str, str | None]] = set()
    for training, members in sorted(ours.items()):
        datasets = _datasets([record for record in members if record.variant is None])
        shown |= datasets
        beside = [
            replace(record, rows=rows)
            for record in others
            if (rows := [row for row in record.rows if (row.dataset, row.setting) in datasets])
        ]
        yield training[0].upper() + training[1:], members + beside

    names = {
        record.model or row.method
        for record in others
        for row in record.rows
        if row.method not in BASELINES and (row.dataset, row.setting) not in shown
    }
    if names or not ours:
        yield "; ".join(sorted(names)) or "Baselines", others


def _datasets(records: list[Record]) -> set[tuple[str, str | None]]:
    return {(row.dataset, row.setting) for record in records for row in record.rows}


@dataclass(frozen=True)
class Markup:
    """How a kind of page spells a section, and the two marks between which the sections go."""

    blocks: Callable[[Section], Iterator[str]]
    begin: str
    end: str

    def render(self, records: list[Record]) -> str:
        blocks = [block for section in sections(records) for block in self.blocks(section)]
        return "\n\n".join(blocks) + "\n"

    def splice(self, page: str | None, records: list[Record]) -> str:
        """Replace what lies between the two marks, and nothing else. None is a new page."""
        begin, end = self.begin, self.end
        page = f"{begin}\n{end}\n" if page is None else page
        if page.count(begin) != 1 or page.count(end) != 1 or page.index(end) < page.index(begin):
            raise ValueError(f"the page needs one line {begin} and, below it, one line {end}")
        above, below = page[: page.index(begin)], page[page.index(end) :]
        return f"{above}{begin}\n\n{self.render(records)}\n{below}"


def _markdown(section: Section) -> Iterator[str]:
    yield f"## {_markdown_text(section.heading)}"
    for table in section.tables:
        yield f"### {_markdown_text(table.title)}"
        rule = ["---"] * table.labels + ["---:"] * (len(table.header) - table.labels)
        lines = [table.header, rule, *table.rows]
        yield "\n".join(f"| {' | '.join(map(_markdown_text, cells))} |" for cells in lines)
        if table.notes:
            yield _markdown_text(" ".join(table.notes))
    yield from map(_markdown_text, section.notes)


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*|<>\[\]]", r"\\\g<0>", plain(text))


def _latex(section: Section) -> Iterator[str]:
    """Floats for the booktabs and adjustbox packages. Each caption is complete in itself."""
    notes = [note.removesuffix(".") + "." for note in section.notes]
    for table in section.tables:
        caption = " ".join([f"{table.title} ({section.heading}).", *table.notes, *notes])
        alignment = "l" * table.labels + "r" * (len(table.header) - table.labels)
        header, *rows = (
            " & ".join(map(_latex_text, cells)) + r" \\" for cells in (table.header, *table.rows)
        )
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex_text(caption)}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table}",
        ]
        yield "\n".join(lines)


_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, the previous row's \\ would take these as its arguments.
    | {character: f"{{{character}}}" for character in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def _latex_text(text: str) -> str:
    return plain(text).translate(_LATEX_ESCAPES).replace("--", "-{}-")  # two would make a dash


MARKDOWN = Markup(_markdown, "<!-- prosar tables: begin -->", "<!-- prosar tables: end -->")
LATEX = Markup(_latex, "% prosar tables: begin", "% prosar tables: end")
BY_SUFFIX = {".md": MARKDOWN, ".tex": LATEX}
