find_package(nlohmann_json 3 REQUIRED)

omforge_component(omforge_support STANDARD 20 SOURCES
  cache.cpp file_guard.cpp machine.cpp process.cpp text.cpp workers.cpp)
target_link_libraries(omforge_support PUBLIC omforge_format fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

# iconv is part of the C library, unless GNU's own is installed and its header comes first.
find_library(ICONV_LIBRARY iconv)
target_link_libraries(omforge_support PRIVATE $<$<BOOL:${ICONV_LIBRARY}>:${ICONV_LIBRARY}>)
