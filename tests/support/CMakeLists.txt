# A program of its own, so that ThreadSanitizer need not build the converter.
omforge_tests(support_tests STANDARD 20 TAGS support SOURCES support_test.cpp)
target_link_libraries(support_tests PRIVATE omforge_support)
