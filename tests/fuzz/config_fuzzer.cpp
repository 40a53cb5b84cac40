// Every kind of text file that steers a conversion.

#include "cli/config.h"
#include "cli/context.h"
#include "cli/jobs_file.h"
#include "cli/vendor/translation.h"
#include "converter/batch/job.h"
#include "converter/frontend/load_model.h"
#include "converter/postprocess/head.h"
#include "fuzz/fuzzer.h"
#include "optimizer/optimize.h"
#include "optimizer/soc.h"
#include "quantizer/plan_file.h"

namespace omf::test {
namespace {

/// The one that tests/data/v1/params.json belongs to.
const Graph& released_graph() {
  static const Graph graph = [] {
    Graph imported = load_model(source_path("tests/data/v1/model.onnx")).graph;
    optimize(imported);
    return imported;
  }();
  return graph;
}

}  // namespace

void fuzz(std::string_view input) {
  const std::string path = scratch_file("config.json", input);
  ConvertOptions options;
  KeyFlags keys;
  int threads = 0;
  const Flags flags = convert_flags(options, keys, threads);
  attempt([&] {
    apply_settings(read_config(path, flags), flags);
    options.image.resolve(Signature::of(released_graph(), released_graph().inputs));
  });
  attempt([&] { read_jobs_file(path, flags, {}); });
  attempt([&] { read_results(path); });
  attempt([&] {
    const HeadSpec head = parse_head(std::string(input));
    if (head.file.empty()) build_head(head, released_graph(), PictureSize{.width = 8, .height = 8});
  });
  attempt([&] { load_soc(path); });
  attempt([&] { read_plan_file(path, released_graph()); });
  if (input.starts_with('{')) return;  // Their regular expressions would take most of the time.
  vendor::Translation translation;
  attempt([&] { vendor::translate_aipp(path, {}, translation); });
  attempt([&] { vendor::translate_quantization_ini(path, translation); });
}

}  // namespace omf::test
