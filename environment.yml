# The toolchain and libraries that ./dev builds with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.14.1=cpu_mkl*
  - cxx-compiler=2.0.0
  - gxx=15.3.0
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - libboost-headers=1.91.0
  - nlohmann_json=3.12.0
  - catch2=3.16.0
  - onednn=3.13.4=omp*
  - fmt=12.1.0
  - cli11=2.7.2
  - zlib=1.3.2
  - libpng=1.6.59
  - libjpeg-turbo=3.2.0
  - libhwy=1.4.0
  - libcurl=8.23.0
