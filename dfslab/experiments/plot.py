"""A result as a PNG: a panel for each measure, a bar for each median, and a dot for each run."""

import textwrap
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dfslab.experiments.result import Measure, Result

COLOURS = ("#6baed6", "#fdae6b")
HATCHES = ("", "//")
"""So that the variants can be told apart without colour."""


def save_plot(result: Result, file: Path) -> None:
    measures = [measure for measure in result.measures if measure.is_plotted]
    figure = Figure(figsize=(5.5 * len(measures), 5), layout="constrained")
    panels = figure.subplots(1, len(measures), squeeze=False)[0]
    for panel, measure in zip(panels, measures, strict=True):
        _draw(panel, result, measure)
    if result.variant_name:
        panels[0].legend(title=result.variant_name, frameon=False, loc="upper left")
    figure.suptitle(result.title, fontsize=14)
    caption = f"{result.setup} Bars are medians, and dots are single runs."
    figure.supxlabel(textwrap.fill(caption, 85 * len(measures)), fontsize=9, color="dimgray")
    figure.savefig(file, format="png", dpi=130)


def _draw(panel: Axes, result: Result, measure: Measure) -> None:
    width = 0.8 / len(result.variants)
    for number, variant in enumerate(result.variants):
        for place, condition in enumerate(result.conditions):
            x = place - 0.4 + width * (number + 0.5)
            values = result.values(condition, variant, measure)
            height = result.median(condition, variant, measure)
            panel.bar(
                x, height, width * 0.92, label=None if place else variant,
                color=COLOURS[number], hatch=HATCHES[number], edgecolor="white",
            )  # fmt: skip
            panel.plot([x] * len(values), values, "o", color="black", markersize=3, clip_on=False)
            panel.annotate(
                f"{height:.{measure.decimals}f}", (x, max(values)),
                xytext=(0, 5), textcoords="offset points", ha="center",
            )  # fmt: skip
    panel.set_xticks(range(len(result.conditions)), result.conditions)
    panel.set(xlabel=result.condition_name, ylabel=measure.name)
    panel.margins(y=0.25)
    panel.spines[["top", "right"]].set_visible(False)
