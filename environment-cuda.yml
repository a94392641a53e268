# The toolchain for an NVIDIA GPU. conda-forge's CUDA builds of LibTorch lag
# behind its CPU builds, and CUDA 12.9 takes no newer GCC than 14.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.10.0=cuda129_mkl*
  - cuda-version=12.9
  - cuda-nvcc
  - cuda-libraries-dev
  - cuda-nvtx-dev
  - gcc=14
  - gxx=14
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - libboost-headers=1.91.0
  - nlohmann_json=3.12.0
  - catch2=3.16.0
  - cli11=2.7.2
  # LibTorch decides the versions of these.
  - fmt
  - zlib
  - libpng
  - libjpeg-turbo
  - libcurl
  - libhwy=1.4.0
