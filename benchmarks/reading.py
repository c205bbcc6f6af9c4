"""Time `read_table` against pandas' `read_csv` plus `to_datetime`, each in a process of its own.

    python benchmarks/reading.py [DATA_FOLDER] [--megabytes 500]

One file is generated. If the folder has raw/bulldozers_valid.csv.gz, a second repeats its rows. pandas is
told which column holds dates and how they are written; weald finds that out.
"""

import argparse
import gzip
import json
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

ENTRANTS = ["weald", "pandas", "pandas, pyarrow engine"]


def measure(entrant: str, path: str, dates: str, date_format: str) -> None:
    import pandas as pd

    from weald import read_table

    start = time.perf_counter()
    if entrant == "weald":
        table = read_table(path)
    else:
        table = pd.read_csv(path, engine="c" if entrant == "pandas" else "pyarrow")
        table[dates] = pd.to_datetime(table[dates], format=date_format)
    seconds = time.perf_counter() - start
    assert table[dates].dtype.kind == "M"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([seconds, peak / 1e6]))


def repeat_rows(text: bytes, path: Path, megabytes: int) -> None:
    header, rows = text.split(b"\n", 1)
    with path.open("wb") as file:
        file.write(header + b"\n")
        while file.tell() < megabytes * 1e6:
            file.write(rows)


def main() -> None:
    import pandas as pd

    import weald

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        weald.write_table(weald.sample_table(100), path)
        seconds = min(timeit.repeat(lambda: weald.read_table(path), number=1, repeat=50))
        print(f"100 rows, warm: {1000 * seconds:.1f} ms")

        weald.sample_table(100_000).to_json(path, orient="records", lines=True, date_format="iso")
        seconds = min(timeit.repeat(lambda: weald.read_table(path), number=1, repeat=2))
        print(f"JSON Lines: {path.stat().st_size / 1e6 / seconds:.0f} MB a second")

        weald.write_table(weald.sample_table(100_000), path)
        tables = {"generated": (path.read_bytes(), "sold", "%Y-%m-%d")}
        if arguments.data and (raw := arguments.data / "raw/bulldozers_valid.csv.gz").exists():
            tables["bulldozers"] = (gzip.decompress(raw.read_bytes()), "saledate", "%m/%d/%Y %H:%M")

        print(f"pandas {pd.__version__}, {arguments.megabytes} MB, best of {arguments.runs}")
        for name, (text, *dates) in tables.items():
            repeat_rows(text, path, arguments.megabytes)
            for entrant in ENTRANTS:
                command = [sys.executable, __file__, "--measure", entrant, str(path), *dates]
                runs = [json.loads(subprocess.check_output(command)) for _ in range(arguments.runs)]
                seconds, peak = min(runs)
                print(f"{name:12}{entrant:24}{seconds:6.2f} s{peak:8,.0f} MB", flush=True)


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main()
