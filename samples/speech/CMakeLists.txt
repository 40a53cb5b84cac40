cmake_minimum_required(VERSION 3.16)
project(speech C)

find_package(omforge REQUIRED)
add_executable(detect_speech detect_speech.c common.c)
target_link_libraries(detect_speech PRIVATE omforge::runtime)

# Only to read sound files. The runtime needs neither.
find_package(PkgConfig REQUIRED)
pkg_check_modules(SOUND REQUIRED IMPORTED_TARGET sndfile soxr)
add_executable(transcribe transcribe.c common.c sound_file.c)
target_link_libraries(transcribe PRIVATE omforge::runtime PkgConfig::SOUND)
