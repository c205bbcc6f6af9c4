"""A race as a picture: each peer's fit time and error on each table, as multiples of weald's."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from benchmarks.entrants import OURS, Race

GREEN = "#1b7a43"
PEER_STYLES = [("#0072b2", "o"), ("#e69f00", "s"), ("#cc79a7", "D"), ("#555555", "^"), ("#56b4e9", "v")]
LIMITS = {"fit_seconds": (0, np.inf), "error": (0.8, 1.25)}


def draw(race: Race, figures: dict[str, pd.DataFrame], order: list[str], path: Path) -> None:
    ours = figures[OURS].reindex(order)
    peers = [name for name, entrant in race.entrants.items() if name in figures and not entrant.ours]
    rows = np.append(np.arange(len(ours)), len(ours) + 0.5)

    figure = Figure(figsize=(10, 1.9 + 0.27 * len(rows)), layout="constrained")
    columns = [column for column in LIMITS if ours[column].notna().any()]
    panels = dict(zip(columns, figure.subplots(1, len(columns), sharey=True, squeeze=False)[0], strict=True))
    for column, axes in panels.items():
        axes.axvline(1, color=GREEN, linewidth=2, label=OURS)
        for name, (colour, marker) in zip(peers, PEER_STYLES, strict=False):
            ratios = figures[name][column].reindex(order) / ours[column]
            ratios = np.append(ratios, ratios.median())
            shown = np.clip(ratios, *LIMITS[column])
            axes.scatter(shown, rows, 28, colour, marker, alpha=0.85, linewidths=0, label=name, zorder=3)
            # A point beyond the axis is drawn at the edge, in a ring.
            beyond = np.abs(shown - ratios) > 0
            axes.scatter(shown[beyond], rows[beyond], 110, facecolors="none", edgecolors=colour)
        axes.grid(color="#e6e6e6", linewidth=0.7)
        axes.tick_params(which="both", length=0)
        axes.spines[:].set_visible(False)

    if speed := panels.get("fit_seconds"):
        speed.set_xscale("log")
        speed.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        speed.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
        speed.set_xlabel("Time to fit, as a multiple of weald's (right: weald is faster)")
    first, error = panels[columns[0]], panels["error"]
    error.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    error.xaxis.set_major_formatter(lambda ratio, _: f"{round(100 * (ratio - 1), 3):+g}%".replace("+0%", "0"))
    error.set_xlabel("Error against weald's (right: weald is better;\na ring marks a point beyond the axis)")
    first.set_yticks(rows, [*ours.index, "median"], parse_math=False)
    first.get_yticklabels()[-1].set_fontweight("bold")
    first.set_ylim(rows[-1] + 0.7, -0.7)
    figure.suptitle(race.title, fontsize=10)
    figure.legend(*first.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=130)
