"""The row that trains the GIN of examples/graph on the TU data set in --tu-data."""

import sys
from pathlib import Path

from row import Places, Row, Side

# An epoch of MUTAG is six steps, which is too short to time alone.
EPOCHS_IN_A_TURN = 10


def rows(places: Places) -> list[Row]:
    if places.tu_data is None:
        print("The row gin is left out: it needs --tu-data DIR.", file=sys.stderr)
        return []
    arguments = [str(places.tu_data), str(EPOCHS_IN_A_TURN)]
    python = [sys.executable, str(Path(__file__).with_name("graph_peers.py"))]
    sides = [
        Side("levin", "Levin", [str(places.programs / "bench_graph"), *arguments]),
        Side("lightning", "PyG with Lightning", [*python, "lightning", *arguments]),
        Side("loop", "PyG in a bare loop", [*python, "loop", *arguments]),
    ]
    # On so few graphs the loss depends much on the initial weights.
    return [Row("gin", sides, {"PyG with Lightning": 4}, loss_tolerance=0.4)]
