"""The command line of tests/app/noisy_run.cpp."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def command(folder: Path, *more: str) -> list[str]:
    return [
        str(ROOT / "build/release/tests/noisy_run"),
        "fit",
        f"--config={ROOT / 'tests/support/noisy_model.json'}",
        f"--trainer.default_root_dir={folder}",
        *more,
    ]
