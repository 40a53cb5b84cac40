#include "converter/file_checks.h"

#include <filesystem>

#include "calibration/labels/read_labels.h"
#include "converter/frontend/load_model.h"
#include "converter/report/forms.h"

namespace omf {
namespace {

/// Not so for a pipe, which gives its content only once. Nor for what is missing, which its reader will complain of.
bool can_look_inside(const std::string& path) {
  std::error_code missing;
  return std::filesystem::is_regular_file(path, missing) || std::filesystem::is_directory(path, missing);
}

}  // namespace

void guard_model(FileGuard& guard, const std::string& path, const std::string& role) {
  guard.reads(path, role);
  if (!can_look_inside(path)) return;
  for (const std::string& file : model_files(path)) guard.reads(file, "weights of " + role);
}

void guard_samples(FileGuard& guard, const std::string& path, const std::string& role) {
  if (!can_look_inside(path)) return;
  for (const std::string& file : SampleSet::files_of(path)) guard.reads(file, role);
}

void guard_labels(FileGuard& guard, const std::string& path) {
  if (!can_look_inside(path)) return;
  for (const std::string& file : label_files(path)) guard.reads(file, "a file of --labels");
}

void guard_reports(FileGuard& guard, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    report_form(path);
    check_writable(path);
    guard.writes(path, "a report");
  }
}

void check_destinations(const ConvertOptions& options) {
  FileGuard guard;
  guard_reports(guard, options.reports);
  check_writable(options.container_path());
  guard.writes(options.container_path(), "the container");
  if (!options.save_quant_params.empty()) check_writable(options.save_quant_params);
  guard.writes(options.save_quant_params, "the file of --save-quant-params");

  guard_model(guard, options.model);
  if (options.postprocess) guard_model(guard, options.postprocess->file, "the head of --postprocess");
  for (const std::string& file : files_of(options.fixed_inputs)) guard.reads(file, "a value of --set-input");
  guard_samples(guard, options.calib, "a sample of --calib");
  guard_samples(guard, options.eval, "a sample of --eval");
  guard_labels(guard, options.labels);
  guard.reads(options.class_names, "the file of --class-names");
  guard.reads(options.quant_params, "the file of --quant-params");
  if (options.soc.ends_with(".json")) guard.reads(options.soc, "the profile of --soc");
}

}  // namespace omf
