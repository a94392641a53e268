# JAX, for the benchmarks. It cannot share an environment with the other peers,
# since its build needs another version of Abseil than PyTorch's does.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - jax=0.10.2
  - jaxlib=0.10.2=cpu*
  - optax=0.2.8
