# utilization.py compiles this for the machine that it runs on. The target is for editors and linters.
add_executable(omforge_peak EXCLUDE_FROM_ALL peak.cpp)
omforge_compile_options(omforge_peak 17)

add_executable(omforge_pipeline_bench EXCLUDE_FROM_ALL pipeline.c)
target_link_libraries(omforge_pipeline_bench PRIVATE omforge::runtime)
