omforge_component(omforge_support STANDARD 20 SOURCES
  cache.cpp machine.cpp process.cpp text.cpp workers.cpp)
target_link_libraries(omforge_support PUBLIC omforge_format fmt::fmt Threads::Threads)

# iconv is part of the C library, unless GNU's own is installed and its header comes first.
find_library(ICONV_LIBRARY iconv)
target_link_libraries(omforge_support PRIVATE $<$<BOOL:${ICONV_LIBRARY}>:${ICONV_LIBRARY}>)
