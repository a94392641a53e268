"""The row that trains the GIN of examples/graph."""

import json

from image_graphs import write_image_graphs
from row import COMPILED, EAGER, LIGHTNING, PYTORCH, Row, Setup, Side, python

BATCH_SIZE = 32
STEPS = 60  # in an epoch of the graphs that are made from images

# An epoch of MUTAG is six steps, which is too short to time alone.
TU_EPOCHS_IN_A_TURN = 10


def rows(setup: Setup) -> list[Row]:
    if setup.tu_data:
        folder, epochs, source = setup.tu_data, TU_EPOCHS_IN_A_TURN, f"from {setup.tu_data.name}"
    else:
        folder, epochs, source = setup.scratch / "graphs", 1, "made from Fashion-MNIST's images"
        write_image_graphs(setup.fashion_mnist, BATCH_SIZE * (setup.steps or STEPS), folder)

    def arguments(**changes: bool) -> list[str]:
        workload = {"model": "gin", "batch_size": BATCH_SIZE, "device": setup.device}
        return [json.dumps(workload | {"data": str(folder)} | changes), str(epochs)]

    cpp = str(setup.programs / "bench_graph")
    python_sides = {"lightning": LIGHTNING, "loop": PYTORCH, "compiled": PYTORCH}
    sides = [
        Side(EAGER, ("eager Levin",), [cpp, *arguments()]),
        Side(COMPILED, (), [cpp, *arguments(compile=True)]),
        *(
            Side(side, peers, [*python("graph_peers.py"), side, *arguments()])
            for side, peers in python_sides.items()
        ),
    ]

    if setup.device == "cpu":
        targets = {EAGER: {"Lightning": 4}, COMPILED: {"eager Levin": 2}}
    else:
        targets = {COMPILED: {"best Python": 1}}
    notes = [
        f"The graphs are {source}. Every side collates them on the host.",
        "Plain LibTorch and JAX are left out: they have no graph layers of their own.",
    ]
    # On so few graphs the loss depends much on the initial weights.
    return [Row("gin", sides, targets, loss_tolerance=0.4, notes=notes)]
