# What `./dev` builds with where it cannot use apt.
name: omforge
channels: [conda-forge, nodefaults]
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake
  - ninja
  - pkg-config
  - cli11
  - cpp-httplib=0.18
  - eigen
  - flatbuffers
  - fmt
  - libhwy
  - libjpeg-turbo
  - libpng
  - libprotobuf
  - libsndfile
  - libtiff
  - libwebp-base
  - libzip
  - nlohmann_json
  - libonnx
  - opencl-headers
  - openssl
  - pugixml
  - soxr
  - zlib
  - zstd
  - catch2
  - libxml2
