# omforge.node for Node.js, or libomforge.so for HarmonyOS.
if(NOT OHOS)
  find_path(NODE_API_INCLUDE_DIR node_api.h PATH_SUFFIXES node nodejs/src)
  if(NOT NODE_API_INCLUDE_DIR)
    return()
  endif()
endif()

add_library(omforge_napi_objects OBJECT
  binding.cpp buffers.cpp js.cpp model.cpp module.cpp pipeline.cpp runs.cpp session_control.cpp)

function(omforge_napi_settings target)
  omforge_compile_options(${target} 17)
  omforge_optimize_lightly(${target})
  target_include_directories(${target} PRIVATE ../include)
  if(NOT OHOS)
    target_include_directories(${target} SYSTEM PRIVATE ${NODE_API_INCLUDE_DIR})
  endif()
endfunction()
omforge_napi_settings(omforge_napi_objects)

# The libraries to link follow the file that decides whether it can offload.
function(omforge_napi_module target name offload_source)
  # HarmonyOS documents its native modules as shared libraries.
  if(OHOS)
    add_library(${target} SHARED ${offload_source})
    target_link_libraries(${target} PRIVATE ace_napi.z)
  else()
    add_library(${target} MODULE ${offload_source})
    set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX .node)
    install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR}/omforge)
    install(FILES index.d.ts DESTINATION ${CMAKE_INSTALL_LIBDIR}/omforge RENAME ${name}.node.d.ts)
  endif()
  omforge_napi_settings(${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(${target} PRIVATE omforge_napi_objects ${ARGN})
  target_link_options(${target} PRIVATE LINKER:--gc-sections LINKER:--exclude-libs,ALL)
endfunction()

# On HarmonyOS a module's file has to have the name that it registers, so there the one takes the place of the other.
if(OHOS AND OMFORGE_NETWORK)
  omforge_napi_module(omforge_napi omforge offload.cpp omforge_api omforge_offload_api)
  return()
endif()
omforge_napi_module(omforge_napi omforge no_offload.cpp omforge::runtime_static)
if(OMFORGE_NETWORK)
  omforge_napi_module(omforge_napi_offload omforge_offload offload.cpp omforge_api omforge_offload_api)
endif()
