"""Times pandas on the tables that the scaling study has left in the working folder."""

import time
from pathlib import Path

import pandas

for path in sorted(Path().glob("pixels-*.csv"), key=lambda file: file.stat().st_size):
    start = time.perf_counter()
    rows, columns = pandas.read_csv(path, header=None).to_numpy("float32").shape
    job = f"pandas on the {rows} x {columns} numbers"
    print(f"  {job:52}{time.perf_counter() - start:7.2f} s")
