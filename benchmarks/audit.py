"""Times `audit` beside one default fit, and prints what it finds on each table's own clean split.

python -m benchmarks.audit FOLDER [--tables a,b] [--findings]
"""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd

import weald
from benchmarks import tables
from benchmarks.race import best_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", help="names with commas between (default: all)")
    parser.add_argument("--findings", action="store_true", help="print the findings, and time nothing")
    options = parser.parse_args()
    catalog = tables.catalog(options.folder)

    for name in options.tables.split(",") if options.tables else catalog:
        entry = catalog[name]
        table = pd.read_parquet(options.folder / f"{name}.parquet")
        train, valid = table.iloc[: entry["train_rows"]], table.iloc[entry["train_rows"] :]
        audit = partial(weald.audit, train, target=entry["target"], time=entry["time"])
        if options.findings:
            for scope, found in [("the split", audit(valid)), ("the training rows alone", audit())]:
                if found.findings:
                    print(f"\n{name}, {scope}. {found}")
            continue
        classify = entry["task"] == "classification"
        forest = (weald.RandomForestClassifier if classify else weald.RandomForestRegressor)(
            time=entry["time"]
        )
        forest.fit(table.sample(200, random_state=0), entry["target"])
        fit, _ = best_time(partial(forest.fit, train, entry["target"]))
        full, found = best_time(partial(audit, valid))
        cheap, _ = best_time(partial(audit, thorough=False))
        print(
            f"{name:<19}fit {fit:7.3f} s   audit {full:6.3f} s ({full / fit:4.0%})   "
            f"cheap checks {cheap:6.3f} s ({cheap / fit:4.0%})   "
            f"{len(found.leaks)} leaks, {len(found.cautions)} cautions, {len(found.drift)} drifted",
            flush=True,
        )


if __name__ == "__main__":
    main()
