#include "converter/batch/worker.h"

#include <chrono>

#include "converter/batch/fingerprint.h"
#include "converter/convert.h"
#include "format/file.h"
#include "support/cache.h"
#include "support/text.h"

namespace omf {
namespace {

/// All that a conversion leaves. The container is as it was sealed, and empty if a gate was missed.
struct Products {
  std::string container, report, markdown, quant_params;

  std::string pack() const { return Packer().add(container, report, markdown, quant_params).bytes(); }

  static Products unpack(std::string_view bytes) {
    Products products;
    Unpacker(bytes).read(products.container, products.report, products.markdown, products.quant_params);
    return products;
  }
};

Products produce(const ConvertOptions& options, const Host& host) {
  Products products;
  const Report report = convert(options, host, [&](std::string_view container, const std::string& quant_params) {
    products.container = container;
    products.quant_params = quant_params;
  });
  if (!report.passed()) products.container.clear();
  products.report = to_json(report);
  products.markdown = to_markdown(report);
  return products;
}

/// Leaves a file that is already right untouched, so that build tools see no change.
void update_file(const std::string& path, std::string_view content) {
  if (!std::filesystem::is_regular_file(path) || read_file(path).view() != content) write_file(path, content);
}

void restore(const Products& products, const ConvertOptions& options) {
  check_destinations(options);
  if (options.keys.sign && !products.container.empty()) {
    verify_container(Bytes::copy_of(products.container.data(), products.container.size()),
                     matching_keys(options.keys).verify);
  }
  const std::string report = with_container_path(products.report, options.container_path());
  for (const std::string& path : options.reports) {
    const std::string name = lowercase(path);
    update_file(path, name.ends_with(".json") ? report : name.ends_with(".md") ? products.markdown : html_of(report));
  }
  if (!options.save_quant_params.empty()) update_file(options.save_quant_params, products.quant_params);
  if (!products.container.empty()) update_file(options.container_path(), products.container);
}

void create_folders(const ConvertOptions& options) {
  std::vector<std::string> paths = options.reports;
  paths.insert(paths.end(), {options.container_path(), options.save_quant_params});
  std::error_code reported_on_writing;
  for (const std::filesystem::path path : paths)
    std::filesystem::create_directories(path.parent_path(), reported_on_writing);
}

/// A build and not only its version number, which stays the same while the code is worked on.
std::string tool_identity() { return cat(OMFORGE_VERSION " ", to_hex(crypto::view(digest_of_file("/proc/self/exe")))); }

}  // namespace

JobResult convert_as_job(const ConvertOptions& options, const CacheUse& use, Host host) {
  const auto start = std::chrono::steady_clock::now();
  std::string cache_trouble;
  const auto inputs = use.folder.empty() ? std::nullopt : fingerprint(options);
  const Cache cache(use.folder, inputs ? tool_identity() : "", options.keys.encrypt,
                    [&](const std::string& text) { cache_trouble = text; });
  const auto entry = inputs ? cache.find(*inputs) : std::nullopt;
  if (!entry && use.lookup_only) return {};

  create_folders(options);
  host.cache = host.workers.cache = inputs ? &cache : nullptr;
  const Products products = entry ? Products::unpack(*entry) : produce(options, host);
  if (entry) restore(products, options);
  // An input that changed meanwhile would leave the result under the wrong name.
  if (!entry && inputs && fingerprint(options) == inputs) cache.store(*inputs, products.pack());

  JobResult result = result_of_report(products.report);
  if (!products.container.empty()) result.container = options.container_path();
  if (!cache_trouble.empty()) result.warnings.push_back(cache_trouble);
  result.cached = entry.has_value();
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace omf
