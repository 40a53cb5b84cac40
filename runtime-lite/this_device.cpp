#include "runtime-lite/this_device.h"

#include <sys/utsname.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>

namespace omf {
namespace {

/// The value of a "key: value" line of a file under /proc, or nothing.
std::string proc_field(const char* path, std::string_view key) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path, "re"), std::fclose);
  std::array<char, 256> buffer{};
  while (file != nullptr && std::fgets(buffer.data(), buffer.size(), file.get()) != nullptr) {
    const std::string_view line = buffer.data();
    const size_t start = line.find_first_not_of(": \t", key.size());
    if (line.substr(0, key.size()) == key && start != std::string_view::npos)
      return std::string(line.substr(start, line.find('\n') - start));
  }
  return "";
}

}  // namespace

std::string cpu_name() {
  const std::string model = proc_field("/proc/cpuinfo", "model name");
  utsname system{};
  return model.empty() && ::uname(&system) == 0 ? system.machine : model;
}

int64_t peak_resident_bytes() {
  constexpr int64_t kBytesPerKiB = 1024;
  return kBytesPerKiB * std::strtoll(proc_field("/proc/self/status", "VmHWM").c_str(), nullptr, 10);
}

}  // namespace omf
