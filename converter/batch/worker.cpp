#include "converter/batch/worker.h"

#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "converter/batch/fingerprint.h"
#include "converter/convert.h"
#include "converter/report/forms.h"
#include "format/container.h"
#include "format/file.h"
#include "support/cache.h"

namespace omf {
namespace {

/// All that a conversion leaves. The container is as it was sealed, and empty if a gate was missed.
struct Products {
  std::string container, report, markdown, page_data, quant_params;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Products, container, report, markdown, page_data, quant_params)

Products produce(const ConvertOptions& options, const Host& host) {
  Products products;
  const Report report = convert(options, host, [&](std::string_view container, const std::string& quant_params) {
    products.container = container;
    products.quant_params = quant_params;
  });
  if (!report.passed()) products.container.clear();
  products.report = to_json(report);
  products.markdown = to_markdown(report);
  products.page_data = to_page_data(report);
  return products;
}

/// Leaves a file that is already right untouched, so that build tools see no change.
void update_file(const std::string& path, std::string_view content) {
  if (!std::filesystem::is_regular_file(path) || read_file(path).view() != content) write_file(path, content);
}

/// The cached report may come from a job that wrote its container elsewhere.
std::string report_as(ReportForm form, const Products& products, const std::string& container_path) {
  switch (form) {
    case ReportForm::kJson:
      return with_container_path(products.report, container_path);
    case ReportForm::kMarkdown:
      return products.markdown;
    case ReportForm::kHtml:
      return html_of(with_container_path(products.page_data, container_path));
  }
  internal_error("unknown form of report");
}

/// Writes the files that the conversion would have.
void restore(const Products& products, const ConvertOptions& options) {
  check_destinations(options);
  if (options.keys.sign && !products.container.empty()) {
    verify_container(Bytes::copy_of(products.container.data(), products.container.size()),
                     matching_keys(options.keys).verify);
  }
  for (const std::string& path : options.reports) {
    update_file(path, report_as(report_form(path), products, options.container_path()));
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
  const std::optional<std::string> inputs = use.folder.empty() ? std::nullopt : fingerprint(options);
  const Cache cache(use.folder, inputs ? tool_identity() : "", options.keys.encrypt,
                    [&](const std::string& text) { cache_trouble = text; });
  const nlohmann::json key{{"conversion", inputs.value_or("")}};
  const std::optional<nlohmann::json> entry = inputs ? cache.load(key) : std::nullopt;
  if (!entry && use.lookup_only) return {};

  create_folders(options);
  Products products;
  if (entry) {
    entry->get_to(products);
    restore(products, options);
  } else {
    host.cache = inputs ? &cache : nullptr;
    products = produce(options, host);
    // An input that changed meanwhile would leave the result under the wrong name.
    if (inputs && fingerprint(options) == inputs) cache.save(key, products);
  }

  JobResult result = result_of_report(products.report);
  if (!products.container.empty()) result.container = options.container_path();
  if (!cache_trouble.empty()) result.warnings.push_back(cache_trouble);
  result.cached = entry.has_value();
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace omf
