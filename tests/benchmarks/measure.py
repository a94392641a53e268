"""Starts the rows' sides, and then times them one at a time."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from player import Measurement, Player
from row import Row, Side

# Sides that warm up together would otherwise each start a thread or a process for every core.
SHARING_CORES = {
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "OMP_NUM_THREADS": "2",
    "OPENBLAS_NUM_THREADS": "1",
}


@dataclass
class Schedule:
    rounds: int
    at_once: int  # how many sides may warm up together
    ready_s: float  # the time that a side has for its start and its first epoch
    turn_s: float  # and for each later epoch
    pause_s: float  # before each turn
    logs: Path  # a folder for the sides' error output


def in_groups(rows: list[Row], most_sides: int) -> list[list[Row]]:
    """Puts each row in the first group that has room for its sides."""
    groups: list[list[Row]] = []
    for row in rows:
        for group in groups:
            if sum(len(member.sides) for member in (*group, row)) <= most_sides:
                group.append(row)
                break
        else:
            groups.append([row])
    return groups


def start(row: Row, side: Side, schedule: Schedule) -> Player:
    together = schedule.at_once > 1
    log = schedule.logs / f"{row.name}.{side.name}.txt"
    player = Player(side, log, SHARING_CORES if together else {})
    # torch.compile takes longest to get ready, so it gets the cores first. A side that is timed
    # has them to itself, whatever its priority.
    if together and side.name != "compiled":
        player.lower_priority()
    return player


def measure_group(rows: list[Row], schedule: Schedule) -> Iterator[tuple[Row, list[Measurement]]]:
    started = time.monotonic()
    players: list[Player] = []
    try:
        for row in rows:
            for side in row.sides:
                players.append(start(row, side, schedule))
                if schedule.at_once == 1:
                    players[-1].warm_up(schedule.ready_s)
        if schedule.at_once > 1:
            for player in players:
                player.warm_up(schedule.ready_s)
            seconds = time.monotonic() - started
            print(f"Warming up {len(players)} sides took {seconds:.0f} s.", file=sys.stderr)

        waiting = iter(players)
        for row in rows:
            own = [next(waiting) for _ in row.sides]
            for _ in range(schedule.rounds):
                for player in own:
                    time.sleep(schedule.pause_s)
                    player.take_turn(schedule.turn_s)
            yield row, [player.result for player in own]
    finally:
        # No side ends sooner, since freeing its memory would disturb the side that is timed.
        for player in players:
            player.kill()
        for player in players:
            player.close()


def measure(rows: list[Row], schedule: Schedule) -> Iterator[tuple[Row, list[Measurement]]]:
    """Yields each row as soon as it is measured."""
    for group in in_groups(rows, schedule.at_once):
        yield from measure_group(group, schedule)
