# The server and its client. None of this is in libomforge_runtime.
if(NOT OMFORGE_CRYPTO)
  message(FATAL_ERROR "OMFORGE_NETWORK needs OMFORGE_CRYPTO")
endif()
find_package(OpenSSL 3 REQUIRED COMPONENTS SSL)
find_package(nlohmann_json 3 REQUIRED)
# Debian compiles cpp-httplib and describes it to pkg-config. Elsewhere it is one header with a CMake package.
find_package(PkgConfig REQUIRED)
pkg_check_modules(HTTPLIB IMPORTED_TARGET GLOBAL cpp-httplib)
if(HTTPLIB_FOUND)
  set(httplib PkgConfig::HTTPLIB)
else()
  find_package(httplib REQUIRED)
  set(httplib httplib::httplib)
endif()
if(HTTPLIB_VERSION VERSION_LESS 0.11.4 OR HTTPLIB_VERSION VERSION_GREATER_EQUAL 0.19)
  message(FATAL_ERROR "bounded_stream.h is written for cpp-httplib 0.11.4 to 0.18, and this is ${HTTPLIB_VERSION}")
endif()

add_library(omforge_network STATIC connection.cpp http_client.cpp http_server.cpp inference_client.cpp
  inference_server.cpp protocol.cpp served_model.cpp)
omforge_compile_options(omforge_network 17)
omforge_optimize_lightly(omforge_network)
target_compile_options(omforge_network PRIVATE $<$<BOOL:${OMFORGE_FUZZ}>:-fsanitize=fuzzer-no-link>)
target_include_directories(omforge_network PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/../include)
target_compile_definitions(omforge_network PRIVATE OMFORGE_VERSION="${PROJECT_VERSION}")
target_link_libraries(omforge_network PUBLIC omforge_runtime_core PRIVATE ${httplib} OpenSSL::SSL nlohmann_json::nlohmann_json)

add_library(omforge_offload_api OBJECT ../api/offload.cpp)
omforge_compile_options(omforge_offload_api 17)
target_include_directories(omforge_offload_api PUBLIC ../include PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/../include)
target_link_libraries(omforge_offload_api PUBLIC omforge_network)

# The whole runtime, and the client.
add_library(omforge_offload SHARED $<TARGET_OBJECTS:omforge_api> $<TARGET_OBJECTS:omforge_offload_api>)
set_target_properties(omforge_offload PROPERTIES EXPORT_NAME offload VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(omforge_offload PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/../include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(omforge_offload PRIVATE omforge_network)
target_link_options(omforge_offload PRIVATE
  LINKER:--gc-sections LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/../api/exports.map)
install(TARGETS omforge_offload EXPORT omforge)

add_library(omforge_bench_serve STATIC ${PROJECT_SOURCE_DIR}/bench/omforge_bench_serve.cpp)
omforge_compile_options(omforge_bench_serve 17)
target_link_libraries(omforge_bench_serve PRIVATE omforge_network)
target_link_libraries(omforge-bench PRIVATE omforge_bench_serve)
target_compile_definitions(omforge-bench PRIVATE OMFORGE_BENCH_SERVES)
