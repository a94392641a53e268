"""Draws the ratios as bars, in SVG."""

import math

from report import Ratio

COLOURS = {"Lightning": "#7b4fc9", "best Python": "#2f7fc1", "plain LibTorch": "#d9662b"}
LEFT, WIDTH, TOP, BAR = 150, 520, 56, 15
TICKS = (0.5, 1, 2, 4, 8, 16, 32)


def x_of(ratio: float) -> float:
    """The scale is logarithmic, so that twice as fast is as long as twice as slow."""
    clamped = min(max(ratio, TICKS[0]), TICKS[-1])
    return round(LEFT + WIDTH * math.log(clamped / TICKS[0], TICKS[-1] / TICKS[0]), 1)


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def bar(ratio: Ratio, y: int) -> list[str]:
    start, end = sorted((x_of(1), x_of(ratio.of_medians)))
    return [
        f'<rect x="{start}" y="{y}" width="{end - start:.1f}" height="{BAR - 2}"'
        f' fill="{COLOURS[ratio.peer]}"/>',
        f'<path d="M{x_of(ratio.lowest)} {y + 6.5}H{x_of(ratio.highest)}" stroke="#222"/>',
        text(max(end, x_of(ratio.highest)) + 5, y + 11, f"{ratio.of_medians:.1f}x"),
    ]


def chart(rows: dict[str, list[Ratio]]) -> str:
    parts = [text(10, 20, "Levin's speed over:")]
    for place, (peer, colour) in enumerate(COLOURS.items()):
        parts.append(text(150 + 120 * place, 20, f"&#9632; {peer}", colour=colour))

    y = TOP
    for name, ratios in rows.items():
        shown = [ratio for peer in COLOURS for ratio in ratios if ratio.peer == peer]
        parts.append(text(LEFT - 8, y + 11, name, "end") if shown else "")
        for ratio in shown:
            parts += bar(ratio, y)
            y += BAR
        y += 10 if shown else 0

    grid = [f'<path d="M{x_of(tick)} {TOP - 6}V{y}" stroke="#ddd"/>' for tick in TICKS]
    grid += [text(x_of(tick), TOP - 12, f"{tick}x", "middle") for tick in TICKS]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 50}"'
            f' height="{y + 10}" font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *grid,
            *parts,
            "</svg>\n",
        ]
    )
