find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)

# The rest of the project sees only the public headers: no kernel, and no backend but through its interface.
omforge_component(omforge_runtime_core STANDARD 17
  PUBLIC_HEADERS
  backend.h built_kernels.h executable.h patches.h preprocess.h raw_outputs.h session.h simd/routines.h sized_program.h state_buffers.h
  strided.h this_device.h thread_pool.h unfuse.h weight_cache.h half_arithmetic.h power.h spell_attention.h
  frames/framing.h frames/image_view.h frames/pixel_reader.h frames/preprocessor.h frames/resizer.h frames/warper.h
  network/connection.h network/http_client.h network/http_server.h network/inference_client.h network/inference_server.h
  network/message.h network/protocol.h network/served_model.h
  sound/features.h sound/fft.h sound/stream.h
  updates/rollout.h updates/slot_record.h updates/slot_store.h updates/trial_marker.h
  SOURCES
  assignment.cpp device_trial.cpp executable.cpp patches.cpp power.cpp preprocess.cpp raw_outputs.cpp resize_taps.cpp
  session.cpp sized_program.cpp state_buffers.cpp this_device.cpp thread_pool.cpp unfuse.cpp weight_cache.cpp
  frames/framing.cpp frames/pixel_reader.cpp frames/preprocessor.cpp frames/resizer.cpp frames/warper.cpp
  sound/features.cpp sound/fft.cpp sound/stream.cpp
  updates/rollout.cpp updates/slot_record.cpp updates/slot_store.cpp updates/trial_marker.cpp
  backends/left_out.cpp backends/registry.cpp
  backends/cpu/backend.cpp backends/cpu/concat.cpp backends/cpu/convolution.cpp backends/cpu/depthwise.cpp
  backends/cpu/detection.cpp backends/cpu/elementwise.cpp backends/cpu/epilogue.cpp backends/cpu/grouped_layer.cpp
  backends/cpu/indexing.cpp backends/cpu/matmul.cpp backends/cpu/movement.cpp backends/cpu/normalization.cpp
  backends/cpu/packed_matrix.cpp backends/cpu/pooling.cpp backends/cpu/recurrent.cpp backends/cpu/reductions.cpp
  backends/cpu/resampling.cpp backends/cpu/winograd.cpp backends/cpu/control_flow.cpp
  backends/cpu/attention.cpp backends/cpu/attention_products.cpp backends/cpu/dynamic_layer.cpp
  backends/cpu/dynamic_matrix.cpp spell_attention.cpp
  simd/dispatch.cpp)
target_link_libraries(omforge_runtime_core PUBLIC omforge_format Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

string(REPLACE ";" "," operators "${OMFORGE_OPERATORS}")
if(operators)
  set(operators ",${operators},")
endif()
target_compile_definitions(omforge_runtime_core PRIVATE OMFORGE_OPERATORS="${operators}"
  OMFORGE_NNRT=$<BOOL:${OMFORGE_NNRT}> OMFORGE_OPENCL=$<BOOL:${OMFORGE_OPENCL}>)
if(OMFORGE_NNRT)
  omforge_sources(omforge_runtime_core
    backends/nnrt/backend.cpp backends/nnrt/graph.cpp backends/nnrt/legalize.cpp backends/nnrt/library.cpp
    backends/nnrt/operators.cpp)
endif()
if(OMFORGE_OPENCL)
  find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)
  target_include_directories(omforge_runtime_core SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  set(folder backends/opencl)
  omforge_sources(omforge_runtime_core ${folder}/backend.cpp ${folder}/context.cpp ${folder}/layers.cpp
    ${folder}/library.cpp ${folder}/memory_plan.cpp ${folder}/operators.cpp ${folder}/sources.cpp)
  omforge_embed(omforge_runtime_core opencl_shared ${folder}/arguments.h ${folder}/tensors.cl)
  omforge_embed(omforge_runtime_core opencl_kernels
    ${folder}/layer.cl ${folder}/elementwise.cl ${folder}/pool.cl ${folder}/resample.cl)
endif()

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
  target_compile_definitions(${target} PRIVATE OMF_SIMD_PATH=${name} OMFORGE_OPERATORS="${operators}"
    HWY_DISABLE_PCLMUL_AES HWY_IS_DEBUG_BUILD=0)
  # Optimized in every build type: an inline function left out of line could be shared with code for older CPUs.
  target_compile_options(${target} PRIVATE -O2 -fno-strict-aliasing ${ARG_UNPARSED_ARGUMENTS})
  if(OMFORGE_FUZZ AND name MATCHES "^avx512")
    # Its unrolled tiles take ten minutes to build with UBSan, which sees the same source on the other paths.
    target_compile_options(${target} PRIVATE -fno-sanitize=undefined)
  endif()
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

add_library(omforge_api OBJECT api/errors.cpp api/frame.cpp api/keys.cpp api/model.cpp api/pipeline.cpp api/session.cpp
  api/session_calls.cpp api/session_inputs.cpp api/slots.cpp)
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
  set(cold_files assignment device_trial executable framing power preprocess raw_outputs sized_program
    spell_attention state_buffers this_device unfuse weight_cache)
  list(JOIN cold_files | cold_files)
  list(FILTER cold_sources INCLUDE REGEX "/((nnrt|opencl|updates)/[^/]+|${cold_files})\\.cpp$")
  set_property(SOURCE ${cold_sources} PROPERTY COMPILE_OPTIONS -Os)
endif()
if(OMFORGE_OPERATORS)
  # Whoever chooses the operators wants size above all. Only simd/ is still optimized for speed.
  target_compile_options(omforge_runtime_core PRIVATE -Os)
  set_property(SOURCE ../format/tensor.cpp TARGET_DIRECTORY omforge_format PROPERTY COMPILE_OPTIONS -Os)
  set_target_properties(omforge_format omforge_runtime_core omforge_api PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
endif()
foreach(part format runtime_core api)
  list(APPEND runtime_objects $<TARGET_OBJECTS:omforge_${part}>)
endforeach()
include(${PROJECT_SOURCE_DIR}/cmake/RuntimePackage.cmake)
if(OMFORGE_NETWORK)
  add_subdirectory(network)
endif()
add_subdirectory(napi)
