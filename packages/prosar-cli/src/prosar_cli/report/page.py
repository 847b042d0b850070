"""Filling the page's template. Every value is escaped there, and only our own script may run."""

import io
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from prosar_cli import __version__
from prosar_cli.experiments.tables import dataset_table
from prosar_cli.figures import plot_losses, save_figure
from prosar_cli.figures.choices import Key, pick_channels
from prosar_cli.figures.sample import Sample
from prosar_cli.output.terminal import plain
from prosar_cli.report import facts
from prosar_cli.report.gallery import HEIGHT, WIDTH, make_gallery
from prosar_cli.runs import Run
from prosar_models import ProSAR


def render_report(run: Run, *, channels: Sequence[Key] | None = None) -> str:
    """Return the page: the data, the results, the prototypes, training health and the settings.

    `channels` are the names or positions of those to draw in the gallery.
    """
    model, source, results = run.model("cpu"), run.source(), run.results()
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
        results=dataset_table(results, with_published=run.data.is_published) if results else None,
        gallery=make_gallery(sample, shown),
        box=f"0 0 {WIDTH} {HEIGHT}",
        health=facts.health_facts(run, model),
        warnings=facts.health_warnings(run, model),
        losses=_losses(model) if model.history_ else None,
        settings=facts.settings_table(model),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _losses(model: ProSAR) -> str:
    picture = io.BytesIO()
    save_figure(plot_losses(model), picture, format="svg")
    return b64encode(picture.getvalue()).decode()
