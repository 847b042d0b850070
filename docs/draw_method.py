"""Draw the README's picture of the method, from the demo data: python -m docs.draw_method"""

import io

import numpy as np
from docs.examples import keep_picture
from matplotlib.figure import Figure

from prosar import ProSAR, make_demo
from prosar_cli.figures.lines import only
from prosar_cli.figures.style import BLUE, COLOURS, FAINT, INK, RED, SHADE, styled

TITLES = (
    "1. Align a series with its nearest\nlearned prototype, by DTW",
    "2. Keep the segments\nthat match the prototype",
    "3. Make a view: re-time those,\nand corrupt the rest",
)
CAPTION = "The encoder learns to give a series and its view the same embedding. No labels are used."
CLASSES = ("wave", "bump")
GREEN = COLOURS[2]


@styled
def draw(picture: io.BytesIO) -> None:
    demo = make_demo()
    model = ProSAR().fit(demo.train)
    stages = model.explain(demo.test.values)
    figure = Figure((9, 3.6), layout="constrained")
    grid = figure.subplots(len(CLASSES), len(TITLES), sharex=True, sharey=True)
    for (matched, kept, viewed), name in zip(grid, CLASSES, strict=True):
        first = np.flatnonzero(demo.test.labels == name)[0]
        series, view = stages.original[first, :, 0], stages.view[first, :, 0]
        prototype, mask = stages.prototype[first, :, 0], stages.mask[first]
        steps = np.arange(len(series))
        matched.plot(series, color=INK, label="series")
        stretched = np.linspace(0, steps[-1], len(prototype))
        matched.plot(stretched, prototype, color=GREEN, linewidth=2, label="prototype")
        kept.plot(series, color=FAINT)
        kept.plot(only(series, mask), color=BLUE)
        viewed.plot(view, color=RED)
        viewed.plot(only(view, mask), color=BLUE)
        for axes in (kept, viewed):
            axes.fill_between(steps, 0, 1, mask, color=SHADE, transform=axes.get_xaxis_transform())
        matched.set(xticks=[], yticks=[])
    for axes, title in zip(grid[0], TITLES, strict=True):
        axes.set_title(title, loc="left", fontsize=11)
    grid[-1, 0].legend(loc="lower left", ncols=2, fontsize=9)
    figure.supxlabel(CAPTION, fontsize=11)
    figure.savefig(picture, format="png")


if __name__ == "__main__":
    buffer = io.BytesIO()
    draw(buffer)
    keep_picture(buffer, "method.png")
