# What tests/peers/onnx_runtime runs Levin's ONNX files with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - onnx=1.22.0
  - onnxruntime=1.26.0=*cpu
  - safetensors=0.8.0
