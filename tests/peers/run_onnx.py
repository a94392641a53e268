"""Runs each ONNX file of a folder on the samples beside it."""

import sys
from pathlib import Path

import numpy
import onnx
import onnxruntime
from safetensors.numpy import load_file

Arrays = dict[str, numpy.ndarray]


def under(arrays: Arrays, prefix: str) -> Arrays:
    return {name[len(prefix) :]: one for name, one in arrays.items() if name.startswith(prefix)}


def run(path: Path, inputs: list[numpy.ndarray]) -> Arrays:
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    feed = {port.name: one for port, one in zip(session.get_inputs(), inputs, strict=True)}
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def differs(found: numpy.ndarray, wanted: numpy.ndarray) -> bool:
    is_alike = (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    return not is_alike or not numpy.allclose(found, wanted, rtol=1e-4, atol=1e-5, equal_nan=True)


def main() -> None:
    files = sorted(Path(sys.argv[1]).glob("*.onnx"))
    assert files

    failures, count = [], 0
    for path in files:
        samples = load_file(path.with_suffix(".safetensors"))
        for size in sorted({name.split("/")[0] for name in samples}):
            inputs = [one for _, one in sorted(under(samples, f"{size}/input/").items())]
            found, wanted = run(path, inputs), under(samples, f"{size}/output/")
            assert found.keys() == wanted.keys(), path.name

            count += len(wanted)
            wrong = [name for name in wanted if differs(found[name], wanted[name])]
            failures += [f"{path.name}: {name} differs on a batch of {size}" for name in wrong]

    if failures:
        sys.exit("\n".join(failures))
    print(f"ONNX Runtime agrees on {count} outputs of {len(files)} files")


if __name__ == "__main__":
    main()
