# The peers for exported models, images and ONNX. torchvision needs an older
# PyTorch than the other peers. `./dev test` does not need them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch=2.13.0=cpu_mkl*
  - torchvision=0.28.0=cpu*
  - transformers=5.17.0
  - onnx=1.22.0
  - onnxruntime=1.26.0=*cpu
  - safetensors=0.8.0
