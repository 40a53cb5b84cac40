// The module omforge._native. omforge/_native.pyi states its types.

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "converter/frontend/load_model.h"
#include "converter/report/forms.h"
#include "job.h"
#include "loaded_model.h"

namespace omf::python {
namespace {

namespace nb = nanobind;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

const char* exception_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kUsage:
      return "UsageError";
    case ErrorKind::kUnsupported:
      return "UnsupportedError";
    case ErrorKind::kVerification:
      return "VerificationError";
    case ErrorKind::kBadInput:
      return "InputError";
    default:
      return "Error";
  }
}

void translate_exception(const std::exception_ptr& thrown, void* /*context*/) {
  const auto raise = [](const char* name, const std::exception& error) {
    const nb::object type = nb::module_::import_("omforge.errors").attr(name);
    PyErr_SetString(type.ptr(), as_valid_utf8(explain(error)).c_str());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(exception_name(error.kind()), error);
  } catch (const InternalError& error) {
    raise("InternalError", error);
  } catch (const std::system_error& error) {
    raise("InputError", error);
  }
}

/// `score` must outlive the result, whose copies hold no reference and so need no GIL.
OwnMetric own_metric(const std::string& name, nb::handle score) {
  const auto call = [score](const std::string& sample, const OwnMetric::Outputs& outputs) {
    const nb::gil_scoped_acquire gil;
    nb::dict arrays;
    for (const auto& [output, tensor] : outputs) arrays[output.c_str()] = copy_to_numpy(tensor);
    return nb::cast<double>(score(as_valid_utf8(sample), arrays));
  };
  return {.name = name, .score = call};
}

/// Values come as bytes, since a path need not be UTF-8.
using ByteSettings = std::map<std::string, std::vector<nb::bytes>>;

Settings settings_from(const ByteSettings& given) {
  Settings settings;
  for (const auto& [name, values] : given) {
    std::vector<std::string>& texts = settings[name];
    for (const nb::bytes& value : values) texts.emplace_back(value.c_str(), value.size());
  }
  return settings;
}

nb::tuple run_job(Job& job, const std::string& command, const ByteSettings& given, const std::string& metric_name,
                  nb::handle score) {
  const Settings settings = settings_from(given);
  const auto metric = score.is_none() ? std::nullopt : std::optional(own_metric(metric_name, score));
  Job::Outcome outcome;
  {
    const nb::gil_scoped_release released;
    outcome = job.run(command, settings, metric);
  }
  return nb::make_tuple(outcome.json, outcome.text, outcome.html);
}

void load(LoadedModel* model, const ByteSettings& given) {
  const Settings settings = settings_from(given);
  const nb::gil_scoped_release released;
  new (model) LoadedModel(settings);
}

nb::list run_model(LoadedModel& model, const std::vector<InputArray>& inputs) {
  std::vector<StoredArray> arrays(inputs.size());
  std::ranges::transform(inputs, arrays.begin(), copy_from_numpy);
  std::vector<LoadedModel::Output> outputs;
  {
    const nb::gil_scoped_release released;
    outputs = model.run(arrays);
  }
  nb::list results;
  for (const LoadedModel::Output& output : outputs) {
    nb::list per_sample;
    for (const Tensor& tensor : output.per_sample) per_sample.append(copy_to_numpy(tensor));
    results.append(nb::make_tuple(output.name, output.has_batch_axis, output.has_fixed_shape, per_sample));
  }
  return results;
}

/// Each input's name, and its rank if the model declares one.
std::vector<std::tuple<std::string, std::optional<size_t>>> inputs_of(const nb::bytes& path) {
  std::vector<std::tuple<std::string, std::optional<size_t>>> inputs;
  for (const DeclaredInput& input : declared_inputs(path.c_str()))
    inputs.emplace_back(input.name, input.dimensions ? std::optional(input.dimensions->size()) : std::nullopt);
  return inputs;
}

nb::bytes save_state(LoadedModel& model) {
  const std::string saved = model.save_state();
  return nb::bytes(saved.data(), saved.size());
}

void restore_state(LoadedModel& model, const nb::bytes& saved) { model.restore_state({saved.c_str(), saved.size()}); }

void define(nb::module_& module) {
  nb::register_exception_translator(translate_exception);
  module.attr("version") = OMFORGE_VERSION;
  module.def("inputs_of", inputs_of);

  nb::class_<Job>(module, "Job")
      .def(nb::init())
      .def("run", run_job, nb::arg("command"), nb::arg("settings"), nb::arg("metric_name"), nb::arg("score").none())
      .def("stop", &Job::stop)
      .def("progress", &Job::progress)
      .def("take_notices", &Job::take_notices);

  nb::class_<LoadedModel>(module, "LoadedModel")
      .def("__init__", load)
      .def("input_names", &LoadedModel::input_names)
      .def("run", run_model)
      .def("reset_state", &LoadedModel::reset_state, WithoutGil())
      .def("save_state", save_state)
      .def("restore_state", restore_state);
}

}  // namespace
}  // namespace omf::python

NB_MODULE(_native, module) { omf::python::define(module); }  // NOLINT(performance-unnecessary-value-param)
