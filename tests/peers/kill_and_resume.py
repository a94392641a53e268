"""Compares killed and resumed runs with an unbroken one, bit for bit."""

import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from noisy_run import command
from safetensors.numpy import load_file

# Wall-clock times, and the name of the event file, which holds one.
CLOCKS = ("seconds", "#tensorboard/")
FLAGS = sys.argv[2:]


def start(folder: Path) -> subprocess.Popen:
    """Returns once the program has loaded and is about to train."""
    process = subprocess.Popen(
        command(folder, "--trainer.enable_model_summary=true", "--model.steers=true", *FLAGS),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    next(line for line in process.stderr if "trainable" in line)
    return process


def outcome(process: subprocess.Popen, folder: Path) -> dict[str, object]:
    printed, errors = process.communicate()
    if process.returncode != 0:
        raise SystemExit(errors)
    run = max(folder.iterdir())
    tensors = load_file(run / "checkpoints/last.ckpt")
    return {
        "printed": printed,
        "log": (run / "metrics.csv").read_text(),
        **{
            name: tensor.tobytes()
            for name, tensor in tensors.items()
            if not any(clock in name for clock in CLOCKS)
        },
    }


def kill_once(folder: Path, longest_wait: float, chance: random.Random) -> str:
    process = start(folder)
    time.sleep(chance.uniform(0, longest_wait))
    hangs_up = chance.random() < 0.25
    process.send_signal(signal.SIGHUP if hangs_up else signal.SIGKILL)
    printed, _ = process.communicate()
    if printed:
        return "after the fit"
    if hangs_up:
        return "by SIGHUP"
    return "in a save" if any(folder.glob("*/checkpoints/*.partial")) else "between saves"


def main(trials: int) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        unbroken = start(Path(scratch, "unbroken"))
        started = time.monotonic()
        duration = unbroken.stdout.readline() and time.monotonic() - started
        unbroken.communicate()
        expected = outcome(start(Path(scratch, "expected")), Path(scratch, "expected"))

        alike, kills = 0, Counter()
        for trial in range(trials):
            folder = Path(scratch, str(trial))
            chance = random.Random(trial)
            while (moment := kill_once(folder, duration, chance)) == "after the fit":
                folder = folder.with_name(folder.name + "+")
            kills[moment] += 1

            found = outcome(start(folder), folder)
            different = [name for name in expected | found if found.get(name) != expected.get(name)]
            alike += not different
            if different:
                print(f"trial {trial} differs in {', '.join(different)}")

    print(f"{alike} of {trials} resumed runs ended alike. Kills: {dict(kills)}")
    return 0 if alike == trials else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
