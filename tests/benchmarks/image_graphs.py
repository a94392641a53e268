"""Makes a data set of small graphs from Fashion-MNIST, for when no TU data set is at hand."""

from pathlib import Path

import numpy as np
from workload import read_fashion_mnist

SIDE = 7  # of the grid of patches that an image is cut into


def write_image_graphs(fashion_mnist: Path, count: int, folder: Path) -> None:
    """Writes in the TU format. A node is an inked patch, and edges join patches that touch."""
    images, labels = read_fashion_mnist(fashion_mnist)
    ink = images[:count].reshape(count, SIDE, 4, SIDE, 4).mean((2, 4)) / 255
    is_node = ink >= 0.4 * ink.max((1, 2), keepdims=True)
    number = is_node.cumsum().reshape(is_node.shape)  # TU counts from 1
    graph, row, column = is_node.nonzero()

    pairs = []
    for one, other in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:, :, :-1], np.s_[:, :, 1:])):
        touch = is_node[one] & is_node[other]
        pairs.append(np.stack((number[one][touch], number[other][touch]), 1))
    edges = np.concatenate(pairs)
    edges = np.concatenate((edges, edges[:, ::-1]))

    tables = {
        "A": edges[edges[:, 0].argsort(kind="stable")],
        "graph_indicator": graph + 1,
        "graph_labels": labels[:count],
        "node_labels": row * SIDE + column,
    }
    folder.mkdir()
    for name, table in tables.items():
        lines = (", ".join(map(str, line)) for line in table.reshape(len(table), -1).tolist())
        (folder / f"IMAGES_{name}.txt").write_text("\n".join(lines) + "\n")
