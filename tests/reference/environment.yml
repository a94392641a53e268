# The Python peers: they make the expected values and run in the benchmarks.
# `./dev test` does not need them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch=2.14.1=cpu_mkl*
  - lightning=2.6.6
  - torchmetrics=1.9.0
  - pytorch_geometric=2.7.0
  - safetensors=0.7.0
  - pandas=3.0.6
