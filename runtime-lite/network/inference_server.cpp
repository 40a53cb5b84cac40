#include "runtime-lite/network/inference_server.h"

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

namespace omf::network {
namespace {

constexpr size_t kMostUploadedModels = 8;

std::vector<std::string> segments_of(std::string_view path) {
  std::vector<std::string> segments;
  for (size_t start = 0, end = 0; start < path.size(); start = end + 1) {
    end = std::min(path.find('/', start), path.size());
    if (end > start) segments.emplace_back(path.substr(start, end - start));
  }
  return segments;
}

/// Takes these words off the front of a path, if it starts with them.
bool take(std::vector<std::string>& segments, std::initializer_list<std::string_view> words) {
  if (segments.size() < words.size() || !std::equal(words.begin(), words.end(), segments.begin())) return false;
  segments.erase(segments.begin(), segments.begin() + static_cast<ptrdiff_t>(words.size()));
  return true;
}

}  // namespace

ModelRepository::ModelRepository(const ServeOptions& options)
    : options_(options),
      free_workers_(options.workers > 0
                        ? options.workers
                        : std::max(static_cast<int>(std::thread::hardware_concurrency()) / options.run.threads, 1)) {
  if (options.accepts_uploads && !options.keys.verify)
    fail_as(ErrorKind::kUsage, "--accept-uploads needs --verify-key, so that only your own containers are run");
  if (options.containers.empty() && !options.accepts_uploads)
    fail_as(ErrorKind::kUsage, "there is nothing to serve; name a container, or give --accept-uploads");
  load_options_for(options.run.backend);  // A wrong name is refused now, and not at the first upload.
  for (const std::string& path : options.containers) {
    const std::string name = std::filesystem::path(path).stem();
    if (models_.count(name) != 0)
      fail_as(ErrorKind::kUsage, "two containers would be served as '", name, "'; rename one");
    const Bytes file = read_file(path);
    // A copy, since a file may well be overwritten while it is served.
    with_context(path, [&] { add(name, Bytes::copy_of(file.data(), file.size())); });
  }
}

void ModelRepository::add(const std::string& name, const Bytes& file) {
  auto model = std::make_shared<const ServedModel>(name, file, options_.keys, options_.run);
  const std::lock_guard<std::mutex> lock(mutex_);
  if (models_.count(name) == 0 && models_.size() >= options_.containers.size() + kMostUploadedModels)
    throw HttpError(kTooLarge,
                    cat("the server holds ", kMostUploadedModels, " uploads already; replace one, or restart it"));
  models_[name] = std::move(model);
}

ModelRepository::ModelPointer ModelRepository::find(const std::string& name) {
  const std::lock_guard<std::mutex> lock(mutex_);
  std::string known;
  for (const auto& [own_name, model] : models_) {
    if (own_name == name || model->digest() == name) return model;
    known += cat(" '", own_name, "'");
  }
  throw HttpError(kNotFound, cat("the server has no model '", name, "'", known.empty() ? "" : ", only", known));
}

std::shared_ptr<void> ModelRepository::take_worker() {
  std::unique_lock<std::mutex> lock(mutex_);
  if (!worker_freed_.wait_for(lock, options_.listen.time_limit, [&] { return free_workers_ > 0; }))
    throw HttpError(kBusy, "all workers are busy; try again");
  --free_workers_;
  lock.unlock();
  return {this, [this](void*) {
            const std::lock_guard<std::mutex> freeing(mutex_);
            ++free_workers_;
            worker_freed_.notify_one();
          }};
}

Message ModelRepository::upload(const std::string& name, const Message& message) {
  if (!options_.accepts_uploads)
    throw HttpError(kForbidden, "the server takes no containers; start it with --accept-uploads");
  const auto worker = take_worker();
  add(name, Bytes::copy_of(message.body.data(), message.body.size()));
  return find(name)->metadata();
}

Message ModelRepository::answer(const HttpRequest& request) {
  std::vector<std::string> rest = segments_of(request.path);
  const auto is = [&](const char* method, const std::vector<std::string>& segments) {
    return request.method == method && rest == segments;
  };
  if (is("GET", {"v2"})) return server_metadata();
  if (is("GET", {"v2", "health", "live"})) return {R"({"live":true})"};
  if (is("GET", {"v2", "health", "ready"})) return {R"({"ready":true})"};
  if (take(rest, {"v2", "models"}) && !rest.empty()) {
    const std::string name = rest.front();
    rest.erase(rest.begin());
    if (is("PUT", {})) return upload(name, request.message);
    const ModelPointer model = find(name);
    take(rest, {"versions", std::to_string(model->version())});
    if (is("GET", {})) return model->metadata();
    if (is("GET", {"ready"})) return {R"({"ready":true})"};
    if (is("GET", {"omforge"})) return to_message(model->status());
    if (is("POST", {"infer"})) {
      const auto worker = take_worker();
      return model->infer(request.message, Clock::now() + options_.listen.time_limit);
    }
  }
  throw HttpError(kNotFound, cat("there is no ", request.method, " ", request.path));
}

void serve_until_interrupted(const ServeOptions& options, const std::function<void(const std::string& url)>& announce) {
  // Blocked before any thread starts, so that only sigwait() sees them.
  sigset_t stopping;
  sigemptyset(&stopping);
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&stopping, number);
  pthread_sigmask(SIG_BLOCK, &stopping, nullptr);
  const auto unblock = [](sigset_t* blocked) { pthread_sigmask(SIG_UNBLOCK, blocked, nullptr); };
  const std::unique_ptr<sigset_t, decltype(unblock)> unblocking(&stopping, unblock);

  const InferenceServer server(options);
  announce(server.url());
  int received = 0;
  sigwait(&stopping, &received);
}

std::string read_token(const std::string& path) {
  const char* variable = std::getenv("OMFORGE_TOKEN");
  if (path.empty() && variable == nullptr) return "";
  const std::string text = path.empty() ? variable : std::string(read_file(path).view());
  constexpr const char* kIgnored = " \t\r\n\xEF\xBB\xBF";
  const size_t first = text.find_first_not_of(kIgnored);
  require(first != std::string::npos, path.empty() ? "OMFORGE_TOKEN" : path, " holds no token");
  return text.substr(first, text.find_last_not_of(kIgnored) + 1 - first);
}

}  // namespace omf::network
