"""Turns measurements into ratios and tables."""

from dataclasses import dataclass

from measure import Measurement
from row import Row


@dataclass
class Ratio:
    """How many times as fast Levin is as a peer's fastest side."""

    peer: str
    side: str
    of_medians: float
    lowest: float  # in a single round
    highest: float
    target: float | None

    def __str__(self) -> str:
        text = f"{self.of_medians:.2f}x ({self.lowest:.2f} to {self.highest:.2f})"
        if self.target is None:
            return text
        return f"{text}, {'meets' if self.of_medians >= self.target else 'misses'} {self.target}x"


def ratios(row: Row, results: list[Measurement]) -> list[Ratio]:
    fastest: dict[str, Measurement] = {}
    for result in results:
        best = fastest.setdefault(result.peer, result)
        fastest[result.peer] = min(best, result, key=lambda side: side.median_us)

    levin = fastest.pop("Levin")
    found = []
    for peer, theirs in fastest.items():
        rounds = [a / b for a, b in zip(theirs.step_us, levin.step_us, strict=True)]
        overall = theirs.median_us / levin.median_us
        target = row.targets.get(peer)
        found.append(Ratio(peer, theirs.side, overall, min(rounds), max(rounds), target))
    return found


def unlike_losses(row: Row, results: list[Measurement]) -> list[str]:
    """The sides whose last loss is too far from Levin's to have done the same work."""
    own = next(result.loss for result in results if result.peer == "Levin")
    return [
        f"{row.name}: {result.side} reached a loss of {result.loss:.4g}, and Levin {own:.4g}"
        for result in results
        if not abs(result.loss - own) <= row.loss_tolerance * abs(own)
    ]


def table(row: Row, results: list[Measurement]) -> str:
    by_side = {ratio.side: f"{ratio.peer}: {ratio}" for ratio in ratios(row, results)}
    lines = [f"{row.name:18} us/step     loss  peak MB  first step  Levin's speed over"]
    lines += [
        f"  {result.side:16}{result.median_us:8.0f} {result.loss:8.4f} {result.peak_mb:8.0f}"
        f" {result.first_step_s:9.2f} s  {by_side.get(result.side, '')}".rstrip()
        for result in results
    ]
    return "\n".join(lines) + "\n"
