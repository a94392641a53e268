"""JAX's sides: jax_peers.py jax_step|jax_scan WORKLOAD_JSON

"jax_step" makes one jitted call for each step, and "jax_scan" one for each epoch. Both gather
their batches inside that call, and donate the state's buffers to it.
"""

import json
import os
import sys
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax_models import Tree
from jax_tasks import Batch, make_task
from turns import Turns
from workload import SAMPLES, Workload, load_data


class Carry(NamedTuple):
    """What one step hands to the next. With the count in it, a step uploads nothing."""

    state: Tree
    steps_taken: Array
    epoch_loss: Array  # summed over the steps


def set_up(workload: Workload) -> None:
    if workload.device == "cpu":
        # XLA starts a thread for each core that it may use, and the other sides use two.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    else:
        jax.config.update("jax_default_matmul_precision", "highest")  # no TF32


def main(side: str, workload: Workload) -> None:
    set_up(workload)
    task = make_task(workload.model)

    def step(carry: Carry, fields: Batch, order: Array) -> Carry:
        rows = order[carry.steps_taken % workload.steps]
        key = jax.random.fold_in(jax.random.key(0), carry.steps_taken)
        state, loss = task.step(carry.state, [field[rows] for field in fields], key)
        return Carry(state, carry.steps_taken + 1, carry.epoch_loss + loss)

    def epoch(carry: Carry, fields: Batch, order: Array) -> Carry:
        def body(carry: Carry, _: None) -> tuple[Carry, None]:
            return step(carry, fields, order), None

        return jax.lax.scan(body, carry, length=workload.steps)[0]

    train, steps_in_call = (epoch, workload.steps) if side == "jax_scan" else (step, 1)
    train = jax.jit(train, donate_argnums=0)

    # A donated buffer must be nobody else's, so the state is copied.
    upload = partial(jax.tree.map, lambda array: jax.device_put(np.array(array)))
    carry = upload(Carry(task.state, np.uint32(0), np.float32(0)))
    fields = jax.device_put(load_data(workload))
    shuffler = np.random.default_rng(0)

    turns = Turns(lambda: jax.block_until_ready(carry))
    while True:
        rows = shuffler.permutation(SAMPLES)[: workload.steps * workload.batch_size]
        order = jax.device_put(rows.astype(np.uint32).reshape(workload.steps, -1))
        carry = carry._replace(epoch_loss=upload(np.float32(0)))
        for _ in range(workload.steps // steps_in_call):
            carry = train(carry, fields, order)
            turns.step_done(steps_in_call)
        if not turns.epoch_done(float(carry.epoch_loss) / workload.steps):
            return


if __name__ == "__main__":
    main(sys.argv[1], Workload(**json.loads(sys.argv[2])))
