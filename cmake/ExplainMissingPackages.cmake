# pip builds from source for someone who has not read the README, so it names all that is missing before it starts.
execute_process(COMMAND ${PROJECT_SOURCE_DIR}/dev missing OUTPUT_VARIABLE missing OUTPUT_STRIP_TRAILING_WHITESPACE)
if(missing AND NOT DEFINED ENV{CMAKE_PREFIX_PATH} AND NOT DEFINED ENV{CONDA_PREFIX})
  message(FATAL_ERROR "Building omforge from source needs packages that are missing. Install them with\n"
    "    sudo apt-get install ${missing}\n"
    "Without root, activate a conda environment made from environment.yml, or install a wheel from `./dev wheel`.")
endif()
