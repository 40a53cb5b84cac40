#pragma once

namespace omf::test {

/// What the library of faulty_driver.cpp does to the real OpenCL behind it.
struct DriverFaults {
  bool has_no_device = false;
  bool poses_as_gpu = false;
  const char* fails_to_build = nullptr;    ///< Programs with this text in them do not compile.
  const char* computes_wrongly = nullptr;  ///< Programs with this text in them have it negated.
  bool fails_runs = false;
  int transfers = 0;  ///< Counts copies in either direction.
};

}  // namespace omf::test
