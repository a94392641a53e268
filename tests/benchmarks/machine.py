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


def find_jax_python() -> str:
    """This interpreter if it has JAX, or else that of an environment which is made on first use."""
    if find_spec("jax"):
        return sys.executable
    here = Path(__file__).resolve().parent
    files = [here.parents[1] / "scripts" / "environment.sh", here / "jax-environment.yml"]
    command = ["bash", "-c", 'source "$0" && environment "$1"', *files]
    return subprocess.check_output(command, text=True).strip() + "/bin/python"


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
