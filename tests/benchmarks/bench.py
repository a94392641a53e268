"""Times Levin beside its peers. Run it through ./dev bench."""

import argparse
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

from chart import chart
from measure import measure
from report import ratios, table, unlike_losses
from row import Places, Row

# These compare Levin with itself, in studies/.
STUDIES = ("overhead", "sweep", "scaling")


def all_rows(places: Places) -> list[Row]:
    files = sorted(Path(__file__).parent.glob("*_rows.py"))
    return [row for file in files for row in importlib.import_module(file.stem).rows(places)]


def absolute(path: str) -> Path:
    return Path(path).resolve()


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("rows", nargs="*", help="the rows and studies to run; all by default")
    parser.add_argument("--rounds", type=int, default=5, help="timed epochs of each side")
    parser.add_argument("--sides", nargs="*", help="the peers' sides to run; all by default")
    parser.add_argument("--tu-data", type=absolute, help="the MUTAG folder, for the graph row")
    parser.add_argument("--chart", type=absolute, help="an SVG file to draw the ratios in")
    parser.add_argument("--programs", type=absolute, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--data", type=absolute, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    known = all_rows(Places(arguments.programs, arguments.data, arguments.tu_data))
    rows = {row.name: row for row in known}
    names = [*rows, *STUDIES]
    if unknown := set(arguments.rows) - set(names):
        parser.error(f"no row {', '.join(sorted(unknown))}. There are: {', '.join(names)}")

    faults, drawn = [], {}
    for name in arguments.rows or names:
        if name in STUDIES:
            with tempfile.TemporaryDirectory() as logs:
                subprocess.run([arguments.programs / "bench_studies", name], cwd=logs, check=True)
            continue
        row = rows[name]
        if arguments.sides is not None:
            row.sides = [s for s in row.sides if s.peer == "Levin" or s.name in arguments.sides]
        results = measure(row, arguments.rounds)
        print(table(row, results), flush=True)
        faults += unlike_losses(row, results)
        drawn[name] = ratios(row, results)

    if arguments.chart:
        arguments.chart.write_text(chart(drawn))
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
