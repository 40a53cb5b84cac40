// Takes the place of the backends that a build leaves out.

#include "runtime-lite/backends/registry.h"

namespace omf {
namespace {

class LeftOut final : public Backend {
 public:
  explicit LeftOut(const char* name) : name_(name) {}

  const char* name() const override { return name_; }
  bool runs_on_host() const override { return false; }
  std::vector<std::string> objections(const Partition& partition, const CompileContext& /*context*/) const override {
    return {partition.count, cat("this build of the runtime has no ", name_, " backend")};
  }
  std::unique_ptr<CompiledPartition> compile(const Partition& /*partition*/,
                                             const CompileContext& /*context*/) const override {
    internal_error("a backend was asked for what it objects to");
  }

 private:
  const char* name_;
};

}  // namespace

#if !OMFORGE_NNRT
const Backend& backends::nnrt() {
  static const LeftOut backend("nnrt");
  return backend;
}
#endif

#if !OMFORGE_OPENCL
const Backend& backends::opencl(bool /*halves*/) {
  static const LeftOut backend("opencl");
  return backend;
}

const Backend& backends::gpu(bool halves) { return opencl(halves); }
#endif

}  // namespace omf
