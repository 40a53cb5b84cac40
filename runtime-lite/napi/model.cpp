// The object that stands for a loaded model.

#include "binding.h"

namespace omf::js {
namespace {

napi_value close(const Call& call) {
  call.handle().reset();
  return nullptr;
}

napi_value describe_ports(const Maker& make, const Loaded& loaded, decltype(omf_model_input) port_at) {
  std::vector<napi_value> ports;
  while (const omf_tensor_info* info = port_at(loaded.model, loaded.shape, ports.size())) {
    ports.push_back(make.object({{"name", make.text(info->name)},
                                 {"type", make.text(kTypes.at(info->type).name)},
                                 {"dims", make_dims(make, info->dims, info->rank)},
                                 {"scale", make.number(info->scale)},
                                 {"zeroPoint", make.number(info->zero_point)}}));
  }
  return make.array(ports);
}

napi_value describe_dimensions(const Maker& make, const Loaded& loaded) {
  std::vector<napi_value> dimensions;
  while (const omf_dimension_info* info = omf_model_dimension(loaded.model, loaded.shape, dimensions.size())) {
    dimensions.push_back(make.object({{"name", make.text(info->name)},
                                      {"low", make.number(static_cast<double>(info->low))},
                                      {"high", make.number(static_cast<double>(info->high))},
                                      {"step", make.number(static_cast<double>(info->step))},
                                      {"followsState", make.make(napi_get_boolean, info->follows_state != 0)}}));
  }
  return make.array(dimensions);
}

napi_value describe_sound(const Maker& make, const omf_sound_info* sound) {
  if (sound == nullptr) return make.make(napi_get_undefined);
  return make.object({{"sampleRate", make.number(sound->sample_rate)},
                      {"window", make.number(static_cast<double>(sound->window))},
                      {"hop", make.number(static_cast<double>(sound->hop))}});
}

napi_value list_names(const Maker& make, const omf_model* model, decltype(omf_model_class_name) name_at) {
  std::vector<napi_value> names;
  while (const char* name = name_at(model, names.size())) names.push_back(make.text(name));
  return make.array(names);
}

napi_value trial(const Call& call) {
  constexpr std::array kNames{"none", "running", "failed"};
  omf_trial state = OMF_TRIAL_NONE;
  check(omf_model_trial(call.loaded()->model, &state));
  return call.text(kNames.at(state));
}

napi_value confirm(const Call& call) {
  return promise(call.env, [&]() -> Work {
    return [loaded = call.loaded()]() -> Finish {
      check(omf_model_confirm(loaded->model));
      return make_nothing;
    };
  });
}

}  // namespace

napi_value make_model(const Maker& make, const Handle& loaded) {
  napi_value model = make.object({{"inputs", describe_ports(make, *loaded, omf_model_input)},
                                  {"outputs", describe_ports(make, *loaded, omf_model_output)},
                                  {"dimensions", describe_dimensions(make, *loaded)},
                                  {"classNames", list_names(make, loaded->model, omf_model_class_name)},
                                  {"precisions", list_names(make, loaded->model, omf_model_precision)},
                                  {"shapeCount", make.number(omf_model_shape_count(loaded->model))},
                                  {"version", make.number(omf_model_version(loaded->model))},
                                  {"digest", make.text(omf_model_digest(loaded->model))},
                                  {"sound", describe_sound(make, omf_model_sound(loaded->model, loaded->shape))},
                                  {"trial", function<trial>(make)},
                                  {"confirm", function<confirm>(make)},
                                  {"close", function<close>(make)}});
  for (const auto add : {add_runs, add_session_control, add_buffers, add_pipeline, add_offload}) add(make, model);
  return attach(make, model, loaded);
}

}  // namespace omf::js
