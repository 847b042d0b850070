"""Training progress: a bar in a terminal and, if asked for, the losses every tenth of the way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as rich

from prosar_cli.output.terminal import console, plain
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
def training_progress(*, verbose: bool) -> Iterator[Callable[[Progress], None]]:
    """Give a callback for `ProSAR.fit`."""
    screen, logged = console(), 0
    columns = rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeRemainingColumn(), "left"
    bar = rich.Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal)
    task = bar.add_task("", total=None)

    def update(progress: Progress) -> None:
        nonlocal logged
        if bar.tasks[0].total is None:  # a resumed run's earlier steps must not count as speed
            bar.reset(task, total=progress.steps, completed=progress.step)
        bar.update(task, completed=progress.step)
        if verbose and (share := progress.step * _LOG_LINES // progress.steps) > logged:
            logged = share
            screen.out(plain(f"step {progress.step}/{progress.steps}; {health(progress)}"))

    with bar:
        yield update
