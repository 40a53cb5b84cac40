cmake_minimum_required(VERSION 3.16)
project(classify C)

find_package(omforge REQUIRED)
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE omforge::runtime)
add_executable(faces faces.c)
target_link_libraries(faces PRIVATE omforge::runtime m)
