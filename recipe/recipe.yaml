# rattler-build build --recipe recipe --channel conda-forge
package:
  name: levin
  version: 0.1.0

source:
  path: ..

build:
  number: 0
  script:
    - >-
      cmake -S . -B conda_build -G Ninja ${CMAKE_ARGS} -DCMAKE_INSTALL_PREFIX="$PREFIX"
      -DLEVIN_BUILD_TESTS=OFF -DLEVIN_BUILD_EXAMPLES=OFF
    - cmake --build conda_build --parallel "$CPU_COUNT"
    - cmake --install conda_build

requirements:
  build:
    - gxx_linux-64 15.*
    - cmake
    - ninja
  host:
    - libtorch ==2.14.1 cpu_mkl*
    - cli11
    - fmt
    - libboost-headers
    - libcurl
    - libpng
    - libjpeg-turbo
    - libhwy
    - nlohmann_json
    - zlib
  run:
    # A plugin loads only on the LibTorch that it was built against.
    - libtorch ==2.14.1 cpu_mkl*
    - onednn 3.* omp*
  run_exports:
    # A program, unlike a plugin, is rebuilt for each release.
    - ${{ pin_subpackage("levin", upper_bound="x.x.x") }}

tests:
  - script:
      - levin plugins show gradient_penalty

about:
  summary: A training framework for C++, on LibTorch
  license: Apache-2.0
  license_file: LICENSE
