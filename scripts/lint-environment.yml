# The linters, kept apart so that a first `./dev run` does not wait for them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1.0
  - clang=22.1.0
  - shellcheck=0.11.0
  - ruff=0.16.9
