find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)

# The rest of the project sees only the public headers: no kernel, and no backend but through its interface.
omforge_component(omforge_runtime_core STANDARD 17
  PUBLIC_HEADERS
  backend.h executable.h patches.h preprocess.h session.h simd/routines.h slot_store.h strided.h thread_pool.h unfuse.h
  half_arithmetic.h sized_program.h spell_attention.h weight_cache.h
  sound/features.h sound/fft.h sound/stream.h state_buffers.h
  SOURCES
  device_trial.cpp executable.cpp patches.cpp preprocess.cpp session.cpp slot_store.cpp thread_pool.cpp unfuse.cpp
  sized_program.cpp weight_cache.cpp
  sound/features.cpp sound/fft.cpp sound/stream.cpp state_buffers.cpp
  backends/registry.cpp
  backends/cpu/backend.cpp backends/cpu/concat.cpp backends/cpu/convolution.cpp backends/cpu/depthwise.cpp
  backends/cpu/detection.cpp backends/cpu/elementwise.cpp backends/cpu/epilogue.cpp backends/cpu/grouped_layer.cpp
  backends/cpu/indexing.cpp backends/cpu/matmul.cpp backends/cpu/movement.cpp backends/cpu/normalization.cpp
  backends/cpu/packed_matrix.cpp backends/cpu/pooling.cpp backends/cpu/recurrent.cpp backends/cpu/reductions.cpp
  backends/cpu/resampling.cpp backends/cpu/winograd.cpp backends/cpu/control_flow.cpp
  backends/cpu/attention.cpp backends/cpu/attention_products.cpp backends/cpu/dynamic_layer.cpp
  backends/cpu/dynamic_matrix.cpp spell_attention.cpp
  backends/nnrt/backend.cpp backends/nnrt/graph.cpp backends/nnrt/legalize.cpp backends/nnrt/library.cpp
  backends/nnrt/operators.cpp
  simd/dispatch.cpp)
target_link_libraries(omforge_runtime_core PUBLIC omforge_format Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

# Compiles the vector routines once more, for one instruction set. simd/dispatch.cpp chooses among them at run time.
# With INTEGER_ONLY, the path has only its INT8 routines, and takes the others from the one before it. With HALF_ONLY, it
# is just the FP16 product.
function(omforge_simd_path name)
  cmake_parse_arguments(ARG "INTEGER_ONLY;HALF_ONLY" "" "" ${ARGN})
  set(target omforge_simd_${name})
  if(ARG_HALF_ONLY)
    add_library(${target} OBJECT simd/arm/half_routines.cpp)
  else()
    add_library(${target} OBJECT simd/integer_routines.cpp)
  endif()
  if(NOT ARG_INTEGER_ONLY AND NOT ARG_HALF_ONLY)
    target_sources(${target} PRIVATE simd/routines.cpp simd/sequence_routines.cpp)
  endif()
  omforge_compile_options(${target} 17)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
  target_include_directories(${target} SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE omforge_format)
  # Highway's assertions would need its library, and we use only its headers.
  target_compile_definitions(${target} PRIVATE OMF_SIMD_PATH=${name} HWY_DISABLE_PCLMUL_AES HWY_IS_DEBUG_BUILD=0)
  # Optimized in every build type: an inline function left out of line could be shared with code for older CPUs.
  target_compile_options(${target} PRIVATE -O2 -fno-strict-aliasing ${ARG_UNPARSED_ARGUMENTS})
  target_sources(omforge_runtime_core PRIVATE $<TARGET_OBJECTS:${target}>)
  set(runtime_objects ${runtime_objects} $<TARGET_OBJECTS:${target}> PARENT_SCOPE)
endfunction()

omforge_simd_path(portable -DHWY_COMPILE_ONLY_SCALAR)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  omforge_simd_path(avx2 -DHWY_COMPILE_ONLY_STATIC -march=haswell -mtune=skylake)
  omforge_simd_path(avx512 -DHWY_COMPILE_ONLY_STATIC -march=skylake-avx512)
  omforge_simd_path(avx512_vnni INTEGER_ONLY -DHWY_COMPILE_ONLY_STATIC -march=skylake-avx512 -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # Highway marks its functions as needing +crypto. None that we call uses those instructions.
  omforge_simd_path(neon -DHWY_COMPILE_ONLY_STATIC -march=armv8-a+crypto)
  omforge_simd_path(neon_dot INTEGER_ONLY -DHWY_COMPILE_ONLY_STATIC -march=armv8.2-a+dotprod+crypto)
  omforge_simd_path(neon_i8mm INTEGER_ONLY -DHWY_COMPILE_ONLY_STATIC -march=armv8.2-a+dotprod+i8mm+crypto)
  omforge_simd_path(neon_fp16 HALF_ONLY -DHWY_COMPILE_ONLY_STATIC -march=armv8.2-a+fp16+crypto)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^arm(v7.*|v8l)?$")
  omforge_simd_path(neon -DHWY_COMPILE_ONLY_STATIC -march=armv7-a -mfpu=neon-vfpv4
    $<$<CXX_COMPILER_ID:GNU>:-mfp16-format=ieee>) # Highway names that type.
  target_compile_definitions(omforge_runtime_core PRIVATE OMFORGE_NEON32)
endif()

add_library(omforge_api OBJECT api/errors.cpp api/frame.cpp api/keys.cpp api/model.cpp api/session.cpp api/slots.cpp)
omforge_compile_options(omforge_api 17)
target_include_directories(omforge_api PUBLIC include PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_compile_definitions(omforge_api PRIVATE OMFORGE_VERSION="${PROJECT_VERSION}")
target_link_libraries(omforge_api PRIVATE omforge_runtime_core)

# The library has to stay small, and its time goes to simd/. So other code that loops over tensors gets -O2, with loops
# still vectorized, and what only loads, checks and calls is optimized for size.
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  set(for_speed -O2 -ftree-vectorize)
  target_compile_options(omforge_format PRIVATE -Os)
  set_property(SOURCE ../format/tensor.cpp TARGET_DIRECTORY omforge_format PROPERTY COMPILE_OPTIONS ${for_speed})
  target_compile_options(omforge_api PRIVATE -Os)
  target_compile_options(omforge_runtime_core PRIVATE ${for_speed})
  get_target_property(cold_sources omforge_runtime_core SOURCES)
  list(FILTER cold_sources INCLUDE REGEX "/(nnrt/[^/]+|device_trial|executable|slot_store|unfuse)\\.cpp$")
  set_property(SOURCE ${cold_sources} PROPERTY COMPILE_OPTIONS -Os)
endif()
foreach(part format runtime_core api)
  list(APPEND runtime_objects $<TARGET_OBJECTS:omforge_${part}>)
endforeach()
include(${PROJECT_SOURCE_DIR}/cmake/RuntimePackage.cmake)
add_subdirectory(napi)
