"""A race's results as a Markdown page: error beside time, losses shown."""

import os
import platform
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import chart
from benchmarks.entrants import OURS, RACES, THREADS, Race

FIGURES = ["fit_seconds", "predict_seconds", "error"]
MOST_ACCURATE = "the most accurate peer"
Catalog = dict[str, dict[str, Any]]


def hardware() -> str:
    from llvmlite import binding

    features = binding.get_host_cpu_features()
    vectors = next((name for name in ("avx512f", "avx2", "neon") if features.get(name)), "generic")
    return (
        f"{os.cpu_count()} cores of {platform.machine()} ({binding.get_host_cpu_name()}, {vectors}), "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def _least(rows: pd.DataFrame, figure: str) -> pd.DataFrame:
    """For each table, the row with the least `figure`."""
    return rows.dropna(subset=figure).sort_values(figure).drop_duplicates("table").set_index("table")


def by_library(race: Race, results: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Figures by table for each of weald's entrants, and for each peer in its more accurate variant."""
    names = results["entrant"].str.partition("+")[0]
    return {name: _least(results[names == name], "error") for name in race.entrants if name in set(names)}


def opponents(race: Race, figures: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Each peer and, if there are several, the fastest to fit and the most accurate on each table."""
    peers = {name: rows for name, rows in figures.items() if not race.entrants[name].ours}
    if len(peers) < 2:
        return peers
    rows = pd.concat(peers.values()).reset_index()
    return peers | {"the fastest peer": _least(rows, "fit_seconds"), MOST_ACCURATE: _least(rows, "error")}


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _number(value: float, digits: int) -> str:
    if np.isnan(value):
        return "n/a"
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def _ratio(value: float, form: str, lost: bool) -> str:
    if np.isnan(value):
        return "n/a"
    return f"**{form.format(value)}**" if lost else form.format(value)


def _speed(ratio: float) -> str:
    return _ratio(ratio, "{:.2f}x", ratio < 1)


def _error(ratio: float) -> str:
    return _ratio(ratio, "{:.3f}", round(ratio, 3) > 1)


def _ratios(ours: pd.DataFrame, theirs: pd.DataFrame, figure: str) -> pd.Series:
    """By table: how many times as fast weald is, or its error over the peer's."""
    ratios = (theirs[figure] / ours[figure]).dropna()
    return 1 / ratios if figure == "error" else ratios


def statistics(ratios: pd.Series, figure: str) -> list[str]:
    """The median, the geometric mean, the count of wins and the worst table. One table can carry a mean."""
    if figure == "error":
        show, wins, worst = _error, ratios.round(3) < 1, ratios.idxmax()
    else:
        show, wins, worst = _speed, ratios > 1, ratios.idxmin()
    return [
        show(ratios.median()),
        show(np.exp(np.log(ratios).mean())),
        f"{wins.sum()} of {len(ratios)}",
        f"{show(ratios[worst])} on `{worst}`",
    ]


def _overview(race: Race, figures: dict[str, pd.DataFrame], figure: str) -> str:
    rows = [
        [name, other, *statistics(ratios, figure)]
        for name in figures
        if race.entrants[name].ours
        for other, theirs in opponents(race, figures).items()
        if len(ratios := _ratios(figures[name], theirs, figure))
    ]
    return _markdown(["Entrant", "Against", "Median", "Geometric mean", "Wins", "Worst"], rows)


def _each_table(ours: pd.DataFrame, theirs: pd.DataFrame, order: list[str]) -> str:
    fit, predict, error = (_ratios(ours, theirs, figure).reindex(order) for figure in FIGURES)
    rows = [
        [table, theirs["entrant"][table], _speed(fit[table]), _speed(predict[table]), _error(error[table])]
        for table in error.dropna().index
    ]
    return _markdown(["Table", "Peer", "Fit", "Predict", "Error"], rows)


def _measured(entrants: list[str], results: pd.DataFrame, order: list[str], catalog: Catalog) -> str:
    def cell(row: pd.Series) -> str:
        if row["status"] != "ok":
            return row["status"]
        numbers = list(map(_number, row[FIGURES], (3, 2, 4)))
        return f"not timed / {numbers[-1]}" if pd.isna(row["fit_seconds"]) else " / ".join(numbers)

    cells = {(row["table"], row["entrant"]): cell(row) for _, row in results.iterrows()}
    rows = [
        [table, "{train_rows:,} x {features:,}".format(**catalog[table])]
        + [cells.get((table, name), "not run") for name in entrants]
        for table in order
    ]
    return _markdown(["Table", "Training size", *entrants], rows)


def _versions(race: Race, entrants: list[str]) -> str:
    installed = packages_distributions()
    modules = {race.entrants[name].family.partition(".")[0] for name in entrants} | set(entrants)
    packages = sorted({package for module in modules - {OURS} for package in installed.get(module, [])})
    return ", ".join(f"{package} {version(package)}" for package in packages)


def write(name: str, results: pd.DataFrame, catalog: Catalog, use: str, out: Path) -> None:
    """The page and the chart of the tables with this `use`."""
    race = RACES[name]
    results = results[results["table"].map(lambda table: catalog[table]["use"]) == use]
    order = sorted(set(results["table"]), key=lambda table: (catalog[table]["train_rows"], table))
    entrants = [entrant for entrant in race.entrants if entrant in set(results["entrant"])]
    figures = by_library(race, results)
    peers = opponents(race, figures)
    parts = [
        f"# {race.title}",
        f"Made by `python -m benchmarks.race FOLDER --race {name} --use {use}`, with {THREADS} threads on "
        f"{hardware()}. Versions: {_versions(race, entrants)}. Each entrant runs in its own process. A time is "
        "the best of three runs, or one long run. Error is held-out RMSE or, for classes, the root of the "
        "Brier score; on small tables it is the mean over seeds.",
    ]
    if OURS in figures and peers:
        chart.draw(race, figures, order, out / f"{name}.png")
        best = MOST_ACCURATE if MOST_ACCURATE in peers else next(iter(peers))
        parts += [
            f"![The peers on each table, relative to weald]({name}.png)",
            "Fit and Predict say how many times as fast weald is. Error is weald's divided by the peer's. "
            "Losses are in bold. Where a time is n/a, only the error was measured.",
        ]
        if any("+" in entrant for entrant in entrants):
            parts[-1] += " On each table, a peer counts in whichever of its variants has the lower error."
        for title, figure in zip(("Fit", "Predict", "Error"), FIGURES, strict=True):
            if results[figure].notna().any():
                parts += [f"## {title}", _overview(race, figures, figure)]
        parts += [f"## Each table: {OURS} against {best}", _each_table(figures[OURS], peers[best], order)]
    parts += [
        "## Seconds to fit / seconds to predict / error",
        _measured(entrants, results, order, catalog),
        "## The tables' makers",
        "\n".join(f"- `{table}`: {catalog[table]['credit']}" for table in order),
    ]
    (out / f"{name}.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
