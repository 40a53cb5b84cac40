#pragma once

#include <condition_variable>
#include <map>

#include "runtime-lite/network/http_server.h"
#include "runtime-lite/network/served_model.h"

namespace omf::network {

struct ServeOptions {
  std::vector<std::string> containers;  ///< Each is served under its file's stem.
  OpenKeys keys;
  bool accepts_uploads = false;
  RunSettings run;
  int workers = 0;  ///< How many runs may go on at once. Zero for as many as the cores allow.
  ListenOptions listen;
};

/// The paths of the Open Inference Protocol, and the models behind them. Any thread may use it.
class ModelRepository {
 public:
  explicit ModelRepository(const ServeOptions& options);

  Message answer(const HttpRequest& request);
  void add(const std::string& name, const Bytes& file);

 private:
  using ModelPointer = std::shared_ptr<const ServedModel>;

  /// By name, or by digest.
  ModelPointer find(const std::string& name);
  Message upload(const std::string& name, const Message& message);
  /// Waits for one of the workers' places, and holds it for as long as the result lives.
  std::shared_ptr<void> take_worker();

  const ServeOptions options_;
  std::mutex mutex_;  ///< Guards all that follows.
  std::map<std::string, ModelPointer> models_;
  std::condition_variable worker_freed_;
  int free_workers_;
};

/// Serves for as long as it lives.
class InferenceServer {
 public:
  explicit InferenceServer(const ServeOptions& options)
      : models_(options),
        http_(options.listen, [this](const HttpRequest& request) { return models_.answer(request); }) {}

  const std::string& url() const { return http_.url(); }

 private:
  ModelRepository models_;
  HttpServer http_;
};

/// Calls `announce` with the address, and returns after SIGINT or SIGTERM, once the answers under way have been sent.
/// The process must have no other thread yet.
void serve_until_interrupted(const ServeOptions& options, const std::function<void(const std::string& url)>& announce);

/// The text of a file, or of OMFORGE_TOKEN if the path is empty, without the white space around it.
std::string read_token(const std::string& path);

}  // namespace omf::network
