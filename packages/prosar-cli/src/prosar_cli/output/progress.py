"""Training progress: a live bar in a terminal, and a line every tenth of the way in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Group
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar
from rich.text import Text

from prosar_cli.output.terminal import console, say
from prosar_models import Progress

_LOG_LINES = 10


def health(progress: Progress) -> str:
    """Losses fall in a collapsed run too, so prototype use and rank stand beside them."""
    losses = dict(progress.losses)
    if progress.validation_loss is not None:
        losses["validation"] = progress.validation_loss
    return (
        f"loss: {', '.join(f'{name} {value:.3f}' for name, value in losses.items())}; "
        f"prototypes in use: {progress.latent_in_use}/{progress.latent_total} latent, "
        f"{progress.time_in_use}/{progress.time_total} time; rank {progress.effective_rank:.1f}"
    )


@contextmanager
def training_progress() -> Iterator[Callable[[Progress], None]]:
    """Give a callback for `ProSAR.fit`."""
    screen = console()
    bar = Bar(MofNCompleteColumn(), BarColumn(), TimeRemainingColumn(), TextColumn("left"))
    logged = 0

    def update(progress: Progress) -> None:
        nonlocal logged
        if not bar.tasks:  # a resumed run's earlier steps must not count towards its speed
            bar.add_task("", total=progress.steps, completed=progress.step)
        task = bar.tasks[0]
        bar.update(task.id, completed=progress.step)
        if screen.is_terminal:
            live.update(Group(bar, Text(health(progress))))
        elif (share := progress.step * _LOG_LINES // progress.steps) > logged:
            logged = share
            seconds = task.time_remaining
            left = "" if seconds is None else f", {timedelta(seconds=seconds)} left"
            say(f"step {progress.step}/{progress.steps}{left}; {health(progress)}")

    live = Live(console=screen, transient=True)
    if screen.is_terminal:
        live.start()
    try:
        yield update
    finally:
        live.stop()
