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
Catalog = dict[str, dict[str, Any]]


def hardware() -> str:
    from llvmlite import binding

    features = binding.get_host_cpu_features()
    vectors = next((name for name in ("avx512f", "avx2", "neon") if features.get(name)), "generic")
    return (
        f"{os.cpu_count()} cores of {platform.machine()} ({binding.get_host_cpu_name()}, {vectors}), "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def by_entrant(race: Race, results: pd.DataFrame, order: list[str]) -> dict[str, pd.DataFrame]:
    """Each entrant's figures by table, and those of the `rival` and the `reference` that the rules pick."""
    figures = {
        name: results[results["entrant"] == name].set_index("table").reindex(order)
        for name in race.entrants
        if name in set(results["entrant"])
    }
    rivals = [name for name, entrant in race.entrants.items() if entrant.rival and not entrant.ours]
    peers = results[results["entrant"].isin(rivals) & (results["status"] == "ok")]

    def least(rows: pd.DataFrame, figure: str) -> pd.DataFrame:
        return rows.sort_values(figure).drop_duplicates("table").set_index("table").reindex(order)

    reference = least(peers[peers["entrant"] == race.reference] if race.reference else peers, "error")
    if race.tolerance is not None:
        peers = peers[
            ~(peers["error"] > peers["table"].map(reference["error"]).astype(float) * (1 + race.tolerance))
        ]
    return figures | {"rival": least(peers, "fit_seconds"), "reference": reference}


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


def _means(race: Race, figures: dict[str, pd.DataFrame], catalog: Catalog) -> str:
    ours = [name for name in figures if name in race.entrants and race.entrants[name].ours]
    pairs = [(OURS, other) for other in ["rival", *race.entrants] if other in figures and other != OURS]
    if race.reference is None:
        pairs.insert(1, (OURS, "reference"))
    pairs += [(name, "rival") for name in ours if name != OURS]
    rows = []
    for name, other in pairs:
        ratios = (figures[other][FIGURES] / figures[name][FIGURES]).dropna()
        uses = ratios.index.map(lambda table: catalog[table]["use"])
        for use, part in [("all", ratios), *(ratios.groupby(uses) if uses.nunique() > 1 else [])]:
            if len(part):
                fit, predict, error = np.exp(np.log(part).mean())
                cells = [_speed(fit), _speed(part["fit_seconds"].min()), _speed(predict)]
                cells += [_error(1 / error), _error(1 / part["error"].min())]
                rows.append([f"{name} against {other}", f"{use} ({len(part)})", *cells])
    return _markdown(["", "Tables", "Fit", "Worst fit", "Predict", "Error", "Worst error"], rows)


def _against_rival(figures: dict[str, pd.DataFrame], catalog: Catalog) -> str:
    rows = []
    for table, ours in figures[OURS].iterrows():
        rival, reference = figures["rival"].loc[table], figures["reference"].loc[table]
        cells = [table, catalog[table]["use"], rival["entrant"] if rival["status"] == "ok" else "none"]
        cells += [_speed(rival[figure] / ours[figure]) for figure in ("fit_seconds", "predict_seconds")]
        rows.append(cells + [_error(ours["error"] / other["error"]) for other in (rival, reference)])
    header = ["Table", "Use", "Rival", "Fit", "Predict", "Error / rival's", "Error / reference's"]
    return _markdown(header, rows)


def _measured(entrants: list[str], figures: dict[str, pd.DataFrame], catalog: Catalog) -> str:
    def cell(row: pd.Series) -> str:
        if row["status"] != "ok":
            return "not run" if pd.isna(row["status"]) else row["status"]
        return " / ".join(map(_number, row[FIGURES], (3, 2, 4)))

    rows = [
        [table, "{train_rows:,} x {features:,}".format(**catalog[table])]
        + [cell(figures[name].loc[table]) for name in entrants]
        for table in figures["rival"].index
    ]
    return _markdown(["Table", "Training size", *entrants], rows)


def _versions(race: Race, entrants: list[str]) -> str:
    installed = packages_distributions()
    modules = {race.entrants[name].family.partition(".")[0] for name in entrants} | set(entrants)
    packages = sorted({package for module in modules for package in installed.get(module, [])})
    return ", ".join(f"{package} {version(package)}" for package in packages)


def write(name: str, results: pd.DataFrame, catalog: Catalog, out: Path) -> None:
    race = RACES[name]
    order = sorted(set(results["table"]), key=lambda table: catalog[table]["train_rows"])
    figures = by_entrant(race, results, order)
    entrants = [entrant for entrant in race.entrants if entrant in figures]
    parts = [
        f"# {race.title}",
        f"Made by `python -m benchmarks.race FOLDER --race {name}`, with {THREADS} threads on {hardware()}. "
        f"Versions: {_versions(race, entrants)}. Each entrant runs in its own process. A time is the best of "
        "three runs, or one long run. Error is held-out RMSE or, for classes, the root of the Brier score; "
        "on small tables it is the mean over seeds, which the CSV counts.",
    ]
    if OURS in figures:
        peers = [peer for peer in entrants if race.entrants[peer].rival and not race.entrants[peer].ours]
        within = (
            f", among those within {race.tolerance:.0%} of the reference's error" if race.tolerance else ""
        )
        chart.draw(race, figures, out / f"{name}.png")
        parts += [
            f"![Fit time and error on each table, relative to weald]({name}.png)",
            f"The rival on a table is the fastest to fit of {', '.join(peers)}{within}. The reference is "
            f"{race.reference or 'whichever of them has the least error there'}. Fit and Predict say how "
            "many times faster weald is; Error is weald's divided by the other's. Losses are in bold.",
            "## Geometric means",
            "weald's settings were tuned on the `develop` tables.",
            _means(race, figures, catalog),
            "## Each table",
            _against_rival(figures, catalog),
        ]
    parts += [
        "## Seconds to fit / seconds to predict / error",
        _measured(entrants, figures, catalog),
        "## The tables' makers",
        "\n".join(f"- `{table}`: {catalog[table]['credit']}" for table in order),
    ]
    (out / f"{name}.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
