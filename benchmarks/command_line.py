"""Time the command line's start, and show that `weald predict` needs no more memory for more rows.

python benchmarks/command_line.py [--millions 10]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

ROWS = 20_000


def run(line: str, folder: str, piped: Iterable[bytes] = ()) -> tuple[float, float]:
    """Seconds, and peak memory in MB. Kernels are cached in `folder`, so the first run compiles them."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "weald", *line.split()],
        cwd=folder,
        env=os.environ | {"NUMBA_CACHE_DIR": folder},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
    )
    with process.stdin as pipe:
        pipe.writelines(piped)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, line
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=10)
    millions = parser.parse_args().millions

    with tempfile.TemporaryDirectory() as folder:
        script = f"import weald; weald.write_table(weald.sample_table({ROWS}), 'table.csv')"
        subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)
        header, rows = Path(folder, "table.csv").read_bytes().split(b"\n", 1)
        fit = "fit table.csv --target price --log-target --trees 20 -o model.weald"
        cases = {
            "help": ("--help", []),
            "first fit": (fit, []),
            "later fit": (fit, []),
            "first predict": ("predict model.weald table.csv", []),
            "later predict": ("predict model.weald table.csv", []),
        }
        for count in (1, millions):
            piped = [header + b"\n"] + [rows] * (count * 1_000_000 // ROWS)
            cases[f"predict {count} million"] = ("predict model.weald -", piped)
        for name, (line, piped) in cases.items():
            seconds, peak = run(line, folder, piped)
            print(f"{name:20}{seconds:6.2f} s{peak:7,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
