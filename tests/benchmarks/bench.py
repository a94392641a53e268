"""Times Levin beside its peers, and prints a report in Markdown. Run it through ./dev bench."""

import argparse
import importlib
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from chart import chart
from machine import describe_machine, find_jax_python
from measure import Schedule, measure
from memory_study import study_memory
from player import Measurement
from report import faults, ratios, section, summary
from row import COMPILED, EAGER, LEVIN_SIDES, Row, Setup, python

# These run on the CPU. The first three compare Levin with itself, in studies/.
STUDIES = ("overhead", "sweep", "scaling", "memory", "collectives")

# Time on a GPU is scarce, so there the sides warm up together and the run has a limit. Each side
# takes about 1 GiB of the GPU's memory. On the CPU, the pause before a turn outlasts the 0.2 s for
# which OpenMP's idle workers spin.
DEFAULTS = {
    "cpu": dict(rounds=5, at_once=1, ready_within=900, turn_within=600, time_limit=0, pause=0.25),
    "cuda": dict(rounds=3, at_once=60, ready_within=120, turn_within=15, time_limit=200, pause=0),
}


def absolute(path: str) -> Path:
    return Path(path).resolve()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected at least 1, found {text}")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help="the rows and studies to run; all by default")
    add("--device", choices=DEFAULTS, default="cpu", help="where every side trains")
    add("--sides", nargs="*", help="the sides to run; Levin's both run unless one is named")
    add("--rounds", type=positive, help="timed epochs of each side")
    add("--steps", type=positive, help="steps in an epoch, in place of each row's own number")
    add("--at-once", type=positive, metavar="SIDES", help="how many may warm up together")
    add("--ready-within", type=positive, metavar="SECONDS", help="for a side's first epoch")
    add("--turn-within", type=positive, metavar="SECONDS", help="for each later epoch")
    add("--time-limit", type=int, metavar="SECONDS", help="for all rows together; 0 is none")
    add("--pause", type=float, metavar="SECONDS", help="before each timed epoch")
    add("--logs", type=absolute, help="a folder to keep each side's error output in")
    add("--tu-data", type=absolute, help="a TU data set such as MUTAG, for the graph row")
    add("--chart", type=absolute, help="an SVG file to draw the ratios in")
    add("--programs", type=absolute, required=True, help=argparse.SUPPRESS)
    add("--data", type=absolute, required=True, help=argparse.SUPPRESS)
    return parser


def all_rows(setup: Setup) -> dict[str, Row]:
    files = sorted(Path(__file__).parent.glob("*_rows.py"))
    return {
        row.name: row for file in files for row in importlib.import_module(file.stem).rows(setup)
    }


def check_names(kind: str, wanted: list[str], known: list[str]) -> None:
    if unknown := sorted(set(wanted) - set(known)):
        make_parser().error(f"no {kind} {', '.join(unknown)}. There are: {', '.join(known)}")


def keep_sides(rows: list[Row], names: list[str]) -> None:
    check_names("side", names, sorted({side.name for row in rows for side in row.sides}))
    if not set(names) & set(LEVIN_SIDES):
        names = [*names, *LEVIN_SIDES]
    for row in rows:
        row.sides = [side for side in row.sides if side.name in names]


def run_rows(
    rows: list[Row], schedule: Schedule, time_limit: int
) -> list[tuple[Row, list[Measurement]]]:
    """Prints each row's section. At the time limit or a signal, returns the rows that are done."""
    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    signal.alarm(time_limit)

    measured = []
    try:
        with closing(measure(rows, schedule)) as measuring:
            for row, results in measuring:
                measured.append((row, results))
                print(section(row, results, with_costs=schedule.at_once == 1), flush=True)
    except KeyboardInterrupt:
        print("Stopped by the time limit or a signal.", file=sys.stderr)
    signal.alarm(0)
    return measured


def draw(measured: list[tuple[Row, list[Measurement]]], path: Path) -> None:
    bars = {
        row.name + suffix: list(ratios(row, results, side).values())
        for row, results in measured
        for side, suffix in ((EAGER, ""), (COMPILED, ", compiled"))
    }
    path.write_text(chart(bars))


def run_study(study: str, programs: Path, scratch: Path) -> None:
    if study == "memory":
        study_memory(programs)
    elif study == "collectives":
        subprocess.run(python("collectives_study.py"), check=True)
    else:
        subprocess.run([programs / "bench_studies", study], cwd=scratch, check=True)
    if study == "scaling":
        subprocess.run(python("pandas_peer.py"), cwd=scratch, check=True)


def main(arguments: argparse.Namespace, scratch: Path) -> int:
    setup = Setup(
        arguments.device,
        arguments.programs,
        find_jax_python(),
        arguments.data,
        arguments.tu_data,
        scratch,
        arguments.steps,
    )
    known = all_rows(setup)
    known_names = [*known, *(STUDIES if arguments.device == "cpu" else ())]
    check_names("row", arguments.rows, known_names)
    if arguments.sides is not None:
        keep_sides(list(known.values()), arguments.sides)
    names = dict.fromkeys(arguments.rows or known_names)
    rows = [known[name] for name in names if name in known]

    schedule = Schedule(
        arguments.rounds,
        arguments.at_once,
        arguments.ready_within,
        arguments.turn_within,
        arguments.pause,
        arguments.logs or scratch,
    )
    schedule.logs.mkdir(parents=True, exist_ok=True)
    for row in rows:
        row.prepare()

    print(describe_machine(setup.device, setup.jax_python), end="\n\n", flush=True)
    measured = run_rows(rows, schedule, arguments.time_limit)
    if len(measured) > 1:
        print(summary(measured), flush=True)
    if arguments.chart:
        draw(measured, arguments.chart)

    found = [fault for row, results in measured for fault in faults(row, results)]
    done = [row for row, _ in measured]
    found += [f"`{row.name}` was not measured." for row in rows if row not in done]
    if found:
        print("## Faults\n", *(f"- {fault}" for fault in found), sep="\n", flush=True)

    if len(measured) == len(rows):
        for study in (name for name in names if name in STUDIES):
            run_study(study, arguments.programs, scratch)
    return 1 if found else 0


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    parser.set_defaults(**DEFAULTS[parser.parse_args().device])
    return parser.parse_args()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(parse_arguments(), Path(folder)))
