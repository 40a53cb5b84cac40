# utilization.py compiles this for the machine that it runs on. The target is for editors and linters.
add_executable(omforge_peak EXCLUDE_FROM_ALL peak.cpp)
omforge_compile_options(omforge_peak 17)
