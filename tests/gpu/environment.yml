# What a GPU machine has, but for the CPU: an older PyTorch and the peers.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch=2.10.0=cpu_mkl*
  - lightning=2.6.6
  - pytorch_geometric=2.7.0
