# A real MLflow server, for the mlflow logger to talk to.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mlflow=3.10.1
  - python=3.12
