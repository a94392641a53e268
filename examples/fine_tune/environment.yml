# What the example's two Python scripts need.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch=2.13.0=cpu_mkl*
  - pillow=12
  - onnxruntime=1.26.0=*cpu
