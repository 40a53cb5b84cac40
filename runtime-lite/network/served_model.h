#pragma once

#include <mutex>

#include "format/container.h"
#include "runtime-lite/network/connection.h"
#include "runtime-lite/network/protocol.h"
#include "runtime-lite/raw_outputs.h"

namespace omf::network {

struct RunSettings {
  std::string backend = "nnrt";  ///< As OMF_BACKEND_AUTO, so that the server runs a model as an app does.
  int threads = 1;               ///< Of each run.
};

/// A container that answers requests, on any number of threads at once.
class ServedModel {
 public:
  ServedModel(std::string name, const Bytes& file, const OpenKeys& keys, RunSettings settings);

  const std::string& name() const { return name_; }
  const std::string& digest() const { return file_.digest; }
  uint64_t version() const { return file_.model_version; }

  Message metadata() const;
  DeviceStatus status() const;
  /// The run is given up at the deadline.
  Message infer(const Message& message, Clock::time_point deadline) const;

 private:
  /// One shape in one precision.
  struct Variant {
    std::unique_ptr<Executable> executable;
    std::optional<RawOutputs> raw_outputs;
    mutable std::vector<std::unique_ptr<Session>> idle_sessions;
  };

  const Variant& variant_for(const std::string& precision, const std::vector<Tensor>& inputs) const;
  std::unique_ptr<Session> take_session(const Variant& variant) const;

  std::string name_;
  RunSettings settings_;
  ContainerInfo file_;
  std::vector<std::string> precision_names_;
  std::vector<std::vector<Variant>> precisions_;
  size_t most_json_bytes_ = 0;
  double load_ms_ = 0;
  mutable std::mutex idle_mutex_;
};

}  // namespace omf::network
