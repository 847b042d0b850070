"""Filling the page's template. Every value is escaped there, and only our own script may run."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from prosar_cli import __version__
from prosar_cli.experiments.tables import dataset_table
from prosar_cli.experiments.verdict import verdict
from prosar_cli.figures import plot_losses
from prosar_cli.figures.choices import Key, pick_channels, run_channels
from prosar_cli.figures.sample import Sample
from prosar_cli.output.files import read_json
from prosar_cli.output.terminal import plain
from prosar_cli.report import facts, tasks
from prosar_cli.report.gallery import HEIGHT, WIDTH, make_gallery
from prosar_cli.runs import Run
from prosar_cli.runs.folder import known_runs
from prosar_cli.runs.training import difference
from prosar_eval import Source
from prosar_models import data_kind


def render_report(run: Run, *, channels: Sequence[Key] | None = None) -> str:
    """Return the page: the verdict, the tasks, the prototypes, and how the run was made.

    `channels` are the names or positions of those to draw in the gallery.
    """
    others = [other for other in known_runs() if not other.folder.samefile(run.folder)]
    done = tasks.tasks_done(run, [o for o in others if o.data.source == run.data.source])
    sections = _verdict_section(run, others)
    try:
        source = run.source()
    except OSError, ValueError:
        if not done:
            raise
        sections["warnings"] = ["The run's file has moved or changed, so only results are shown."]
    else:
        sections |= _data_section(run, source)
        if run.is_pretrained:
            sections |= _model_sections(run, source, channels, done)
    script = files(__package__).joinpath("gallery.js").read_text(encoding="utf-8")
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["plain"] = plain
    return environment.get_template("page.html").render(
        run=run,
        version=__version__,
        tasks=done,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        **sections,
    )


def _data_section(run: Run, source: Source) -> dict[str, Any]:
    is_stream = data_kind(source.train, run.training.settings) == "stream"
    return {
        "data": facts.data_facts(run, source),
        "channels": facts.channel_table(source.train),
        "unlabelled": not is_stream and source.train.labels is None,
    }


def _model_sections(
    run: Run, source: Source, channels: Sequence[Key] | None, done: list[tasks.TaskSection]
) -> dict[str, Any]:
    """The prototypes, the training and the settings."""
    model = run.model("cpu")
    sample = Sample.from_data(model, source.train)
    channels = channels or run_channels(run, sample.data, model)
    sections = {
        "gallery": make_gallery(sample, pick_channels(sample.data, channels, model)),
        "box": f"0 0 {WIDTH} {HEIGHT}",
        "health": facts.health_facts(run, model),
        "warnings": facts.health_warnings(run, model),
        "pretrain": tasks.repeating(run, "pretrain"),
        "settings": facts.settings(model),
    }
    if model.history_:
        sections["losses"] = tasks.picture(plot_losses(model))
    if model.kind_ == "stream" and not any(task.name.startswith("forecast") for task in done):
        sections["forecast"] = tasks.example_forecast(run, source.train)
    return sections


def _verdict_section(run: Run, others: list[Run]) -> dict[str, Any]:
    """What `prosar eval` found with this run, or with one that differs in its holdout alone."""
    candidates = [run, *(other for other in others if _is_twin(other, run))]
    scored = next((other for other in candidates if other.results_path.exists()), run)
    results, evaluation = scored.results(), {}
    if scored.evaluation_path.exists():
        with read_json(scored.evaluation_path) as content:
            evaluation = dict(content)
    section: dict[str, Any] = {"evaluate": f"{tasks.repeating(run, 'eval')} --seeds 3"}
    if "arguments" in evaluation:
        section["evaluate"] = tasks.spelled(evaluation["arguments"])
    if results:
        published = evaluation.get("published", run.data.is_published)
        section |= {
            "verdict": verdict(results, evaluation.get("tested")),
            "results": dataset_table(results, with_published=published),
            "caveats": evaluation.get("caveats", []),
            "twin": scored is not run and run.is_pretrained,
        }
    return section


def _is_twin(other: Run, run: Run) -> bool:
    if not run.is_pretrained:
        return other.fingerprint == run.fingerprint
    same_but_holdout = not difference(other, replace(run, holdout=other.holdout))
    return other.code == run.code and other.holdout != run.holdout and same_but_holdout
