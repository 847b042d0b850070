"""Filling the page's template. Every value is escaped there, and only our own script may run."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from prosar_cli import __version__
from prosar_cli.experiments.tables import dataset_table
from prosar_cli.experiments.verdict import verdict
from prosar_cli.figures import plot_losses
from prosar_cli.figures.choices import Key, pick_channels
from prosar_cli.figures.sample import Sample
from prosar_cli.output.files import read_json
from prosar_cli.output.terminal import plain
from prosar_cli.report import facts, tasks
from prosar_cli.report.gallery import HEIGHT, WIDTH, make_gallery
from prosar_cli.runs import Run
from prosar_cli.runs.folder import known_runs
from prosar_cli.runs.training import difference


def render_report(run: Run, *, channels: Sequence[Key] | None = None) -> str:
    """Return the page: the verdict, the tasks, the prototypes, and how the run was made.

    `channels` are the names or positions of those to draw in the gallery.
    """
    model, source, twins = run.model("cpu"), run.source(), _twins(run)
    scored = next((other for other in (run, *twins) if other.results_path.exists()), run)
    # Tasks that need no gradient steps make a run of their own.
    untrained = [o for o in known_runs() if o.config.get("train.steps") == 0 and o != run]
    done = tasks.tasks_done(run)
    for other in twins + [other for other in untrained if other.fingerprint == run.fingerprint]:
        names = {task.name for task in done}
        done += [t for t in tasks.tasks_done(other, only=run.data.source) if t.name not in names]
    example = model.kind_ == "stream" and not any(task.name.startswith("forecast") for task in done)
    results, evaluation = scored.results(), {}
    if scored.evaluation_path.exists():
        with read_json(scored.evaluation_path) as content:
            evaluation = dict(content)
    evaluate = tasks.spelled(evaluation["arguments"]) if "arguments" in evaluation else None
    sample = Sample.of(model, source.train)
    shown = pick_channels(sample.data, channels, model)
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
        data=facts.data_facts(run, source),
        channels=facts.channel_table(source.train),
        verdict=verdict(results, evaluation.get("tested")) if results else {},
        results=results
        and dataset_table(
            results, with_published=evaluation.get("published", run.data.is_published)
        ),
        caveats=evaluation.get("caveats", []),
        twin=scored is not run,
        tasks=done,
        unlabelled=model.kind_ != "stream" and source.train.labels is None,
        forecast=tasks.example_forecast(run, source.train) if example else None,
        pretrain=tasks.repeating(run, "pretrain"),
        evaluate=evaluate or f"{tasks.repeating(run, 'eval')} --seeds 3",
        gallery=make_gallery(sample, shown),
        box=f"0 0 {WIDTH} {HEIGHT}",
        health=facts.health_facts(run, model),
        warnings=facts.health_warnings(run, model),
        losses=model.history_ and tasks.picture(plot_losses(model), plot_losses(model, columns=2)),
        settings=facts.settings(model),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _twins(run: Run) -> list[Run]:
    """Runs that differ from `run` in their holdout alone, as those of `eval` and of tasks do."""
    return [
        other
        for other in known_runs()
        if other.code == run.code
        and other.holdout != run.holdout
        and not difference(other, replace(run, holdout=other.holdout))
    ]
