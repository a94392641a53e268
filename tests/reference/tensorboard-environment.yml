# TensorBoard does not solve beside this PyTorch, and it needs pkg_resources.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - tensorboard=2.20.0
  - setuptools=79.0.1
