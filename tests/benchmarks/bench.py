"""Times Levin beside its peers. Run it through ./dev bench."""

import argparse
import importlib
import sys
from pathlib import Path

from measure import measure
from report import table, unlike_losses
from row import Places, Row


def all_rows(places: Places) -> list[Row]:
    files = sorted(Path(__file__).parent.glob("*_rows.py"))
    return [row for file in files for row in importlib.import_module(file.stem).rows(places)]


def absolute(path: str) -> Path:
    return Path(path).resolve()


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("rows", nargs="*", help="the rows to run; all by default")
    parser.add_argument("--rounds", type=int, default=5, help="timed epochs of each side")
    parser.add_argument("--sides", nargs="*", help="the peers' sides to run; all by default")
    parser.add_argument("--tu-data", type=absolute, help="the MUTAG folder, for the graph row")
    parser.add_argument("--programs", type=absolute, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--data", type=absolute, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    known = all_rows(Places(arguments.programs, arguments.data, arguments.tu_data))
    rows = {row.name: row for row in known}
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"no row {', '.join(sorted(unknown))}. There are: {', '.join(rows)}")

    faults = []
    for row in (rows[name] for name in arguments.rows or rows):
        if arguments.sides is not None:
            row.sides = [s for s in row.sides if s.peer == "Levin" or s.name in arguments.sides]
        results = measure(row, arguments.rounds)
        print(table(row, results), flush=True)
        faults += unlike_losses(row, results)

    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
