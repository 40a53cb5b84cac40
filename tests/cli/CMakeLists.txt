omforge_sources(tool_tests
  compression_test.cpp convert_test.cpp deploy_test.cpp files_test.cpp limits_test.cpp protection_test.cpp usage_test.cpp vendor_test.cpp
  export_test.cpp fleet_test.cpp lengths_test.cpp sound_test.cpp state_test.cpp verdict_test.cpp)
