"""Finds out what hardware and libraries the benchmark runs on."""

import os
import platform
import re
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("torch", "lightning", "jax", "optax", "torch_geometric", "triton", "cuda-toolkit")


def python_of(environment: Path) -> str:
    """The interpreter of a conda environment, which is made on first use."""
    script = Path(__file__).resolve().parents[2] / "scripts" / "environment.sh"
    command = ["bash", "-c", 'source "$0" && environment "$1"', script, environment]
    return subprocess.check_output(command, text=True).strip() + "/bin/python"


def find_jax_python() -> str:
    if find_spec("jax"):
        return sys.executable
    return python_of(Path(__file__).resolve().with_name("jax-environment.yml"))


def processor() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {name[1] if name else platform.machine()}"


def gpu() -> str:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    try:
        name, driver = subprocess.check_output(query, text=True, timeout=20).strip().split(", ")
    except (OSError, ValueError, subprocess.SubprocessError):
        return "a GPU that nvidia-smi could not name"
    return f"{name} with driver {driver}"


def versions(jax_python: str) -> str:
    folders = [*sys.path, *map(str, Path(jax_python).parents[1].glob("lib/python*/site-packages"))]
    found = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        for installed in metadata.distributions(name=package, path=folders):
            found.append(f"{package} {installed.version}")
            break
    return ", ".join(found)


def describe_machine(device: str, jax_python: str) -> str:
    hardware = processor() if device == "cpu" else f"{gpu()}, and {processor()}"
    return f"Measured on {hardware}. Versions: {versions(jax_python)}."
