# An app's entry/src/main/cpp/CMakeLists.txt. It builds libomforge.so, which ArkTS imports.
# build-profile.json5 gives it OMFORGE_DIR, and the libraries of docs/runtime.md.
cmake_minimum_required(VERSION 3.22)
project(entry)

set(OMFORGE_TOOLS OFF CACHE BOOL "")
set(OMFORGE_TESTS OFF CACHE BOOL "")
list(APPEND CMAKE_FIND_ROOT_PATH ${CMAKE_PREFIX_PATH})
add_subdirectory(${OMFORGE_DIR} omforge)
