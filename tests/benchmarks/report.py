"""Turns measurements into ratios and Markdown."""

from collections.abc import Iterable
from dataclasses import dataclass

from player import Measurement
from row import LEVIN_SIDES, Row

SUMMARY_PEERS = ("Lightning", "best Python")


@dataclass
class Ratio:
    """How many times as fast one of Levin's sides is as a peer's fastest side."""

    peer: str
    side: str  # the peer's
    of_medians: float
    lowest: float  # in a single round
    highest: float
    target: float | None

    def __str__(self) -> str:
        text = f"{self.of_medians:.2f} ({self.lowest:.2f} to {self.highest:.2f})"
        if self.target is None:
            return text
        return f"{text}, {'meets' if self.of_medians >= self.target else 'misses'} {self.target:g}"


def finished(results: list[Measurement]) -> dict[str, Measurement]:
    return {result.side.name: result for result in results if not result.failure}


def ratios(row: Row, results: list[Measurement], levin_side: str) -> dict[str, Ratio]:
    """By peer. There are none if that side of Levin's has not finished."""
    others = finished(results)
    own = others.pop(levin_side, None)
    if own is None:
        return {}

    fastest: dict[str, Measurement] = {}
    for result in others.values():
        for peer in result.side.peers:
            fastest[peer] = min(fastest.get(peer, result), result, key=lambda one: one.median_us)

    found = {}
    for peer, theirs in fastest.items():
        rounds = [a / b for a, b in zip(theirs.step_us, own.step_us, strict=True)]
        overall = theirs.median_us / own.median_us
        target = row.targets.get(levin_side, {}).get(peer)
        found[peer] = Ratio(peer, theirs.side.name, overall, min(rounds), max(rounds), target)
    return found


def faults(row: Row, results: list[Measurement]) -> list[str]:
    """The sides that failed, and those whose loss says that they did other work than the first."""
    found = [f"`{result.side.name}` {result.failure}." for result in results if result.failure]
    done = list(finished(results).values())
    for result in done[1:]:
        if not abs(result.loss - done[0].loss) <= row.loss_tolerance * abs(done[0].loss):
            found.append(
                f"`{result.side.name}` reached a loss of {result.loss:.4g},"
                f" and `{done[0].side.name}` {done[0].loss:.4g}."
            )
    return [f"`{row.name}`: {fault}" for fault in found]


def table(header: list[str], lines: Iterable[list[str]]) -> str:
    """Empty if there are no lines."""
    body = [f"| {' | '.join(cells)} |" for cells in lines]
    return "\n".join(
        [f"| {' | '.join(header)} |", "|---" * len(header) + "|", *body] if body else []
    )


def paragraphs(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part) + "\n"


def sides_table(results: list[Measurement], with_costs: bool) -> str:
    header = ["Side", "µs per step", "Range", "Loss", "Peak MB", "First step, s"]
    lines = [
        [
            name,
            f"{result.median_us:,.1f}",
            f"{min(result.step_us):,.0f} to {max(result.step_us):,.0f}",
            f"{result.loss:.4f}",
            f"{result.peak_mb:,.0f}",
            f"{result.first_step_s:.2f}",
        ]
        for name, result in finished(results).items()
    ]
    columns = len(header) if with_costs else header.index("Peak MB")
    return table(header[:columns], (line[:columns] for line in lines))


def ratios_table(row: Row, results: list[Measurement]) -> str:
    columns = {side: found for side in LEVIN_SIDES if (found := ratios(row, results, side))}
    peers = {peer: ratio.side for found in columns.values() for peer, ratio in found.items()}
    lines = (
        [f"{peer} ({side})", *(str(found.get(peer, "")) for found in columns.values())]
        for peer, side in peers.items()
    )
    return table(["Times as fast as", *columns], lines)


def failure(result: Measurement) -> str:
    sentence = f"`{result.side.name}` {result.failure}."
    return f"{sentence}\n\n```\n{result.error_output}\n```" if result.error_output else sentence


def section(row: Row, results: list[Measurement], with_costs: bool) -> str:
    """`with_costs` adds the memory and the time to start, which need sides that start alone."""
    return paragraphs(
        f"## {row.name}",
        sides_table(results, with_costs),
        ratios_table(row, results),
        " ".join(row.notes),
        *(failure(result) for result in results if result.failure),
    )


def summary(measured: list[tuple[Row, list[Measurement]]]) -> str:
    sides = list(dict.fromkeys(side.name for row, _ in measured for side in row.sides))
    pairs = [(side, peer) for side in LEVIN_SIDES for peer in SUMMARY_PEERS]

    times, speeds = [], []
    for row, results in measured:
        cells = {result.side.name: "failed" for result in results}
        cells |= {name: f"{result.median_us:,.0f}" for name, result in finished(results).items()}
        times.append([row.name, *(cells.get(side, "") for side in sides)])

        found = [ratios(row, results, side).get(peer) for side, peer in pairs]
        if any(found):
            speeds.append([row.name, *(f"{one.of_medians:.2f}" if one else "" for one in found)])

    return paragraphs(
        "## Summary",
        table(["µs per step", *sides], times),
        table(["Times as fast", *(f"{side} over {peer}" for side, peer in pairs)], speeds),
    )
