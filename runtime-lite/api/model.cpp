#include "format/file.h"
#include "format/lengths.h"
#include "format/precisions.h"
#include "runtime-lite/api/handles.h"

namespace omf::api {
namespace {

static_assert(OMF_FLOAT16 == static_cast<int>(DType::kFloat16) && OMF_BOOL == static_cast<int>(DType::kLast));

std::vector<omf_tensor_info> describe(const Program& program, const std::vector<Port>& ports) {
  std::vector<omf_tensor_info> infos;
  for (const Port& port : ports) {
    const TensorType& type = program.type(port.tensor);
    if (type.is_quantized()) unsupported("'", port.name, "' has no plain type; convert the model again");
    infos.push_back({port.name.c_str(), static_cast<omf_type>(type.dtype), type.shape.size(), type.shape.data(),
                     static_cast<size_t>(type.bytes()), port.scale, port.zero_point});
  }
  return infos;
}

LoadedShape describe(std::unique_ptr<Executable> executable, const std::optional<SoundInput>& sound) {
  const Program& program = executable->program();
  LoadedShape shape{std::move(executable), describe(program, program.inputs), describe(program, program.outputs)};
  for (const Operation& operation : program.operations)
    shape.operations.push_back({operation.name.c_str(), name_of(operation.op)});
  for (const Dimension& range : program.ranges.dimensions) {
    const bool follows_state = is_carried(program, shape.dimensions.size());
    shape.dimensions.push_back({range.name.c_str(), range.low, range.high, range.step, follows_state ? 1 : 0});
  }
  if (sound) {
    const auto window = static_cast<size_t>(sound->window(program.type(program.inputs[0].tensor)));
    shape.sound = {sound->sample_rate, window, sound->hop > 0 ? static_cast<size_t>(sound->hop) : window};
  }
  return shape;
}

const char* backend_name(const omf_model_options& options) {
  const bool halves = options.gpu_halves != 0;
  if (options.backend == OMF_BACKEND_CPU) return "cpu";
  if (options.backend == OMF_BACKEND_SIMULATED_NPU) return "simulated-npu";
  if (options.backend == OMF_BACKEND_OPENCL) return halves ? "opencl-half" : "opencl";
  if (options.backend == OMF_BACKEND_BEST) return halves ? "best-half" : "best";
  check_argument(options.backend == OMF_BACKEND_AUTO, "unknown backend");
  return "nnrt";
}

template <class Read>
omf_status load_from(const omf_model_options* options, omf_model** model, Read read) {
  return guarded([&] {
    *required(model, "model") = nullptr;
    *model = new omf_model{load(read(), read_struct(options))};
  });
}

template <class Item>
const Item* item_of(const omf_model* model, size_t shape, std::vector<Item> LoadedShape::*list, size_t index) {
  if (shape >= omf_model_shape_count(model)) return nullptr;
  const std::vector<Item>& items = model->loaded->shapes()[shape].*list;
  return index < items.size() ? &items[index] : nullptr;
}

omf_status find(const omf_model* model, std::vector<omf_tensor_info> LoadedShape::*list, const char* name,
                size_t* index) {
  return guarded([&] {
    const std::vector<omf_tensor_info>& infos = required(model, "model")->loaded->shapes().front().*list;
    const std::string_view wanted = required(name, "name");
    std::string known;
    for (*required(index, "index") = 0; *index < infos.size(); ++*index) {
      if (wanted == infos[*index].name) return;
      known += cat(" '", infos[*index].name, "'");
    }
    fail_as(ErrorKind::kUsage, "there is no '", wanted, "', only", known);
  });
}

}  // namespace

void LoadedModel::check_memory(uint64_t more) const {
  if (memory_limit == 0 || weight_bytes + more <= memory_limit) return;
  fail_as(ErrorKind::kMemoryLimit, "the model needs at least ", weight_bytes + more,
          " bytes, which is above the memory limit of ", memory_limit);
}

std::shared_ptr<LoadedModel> load(const Bytes& file, const omf_model_options& options) {
  const auto started = std::chrono::steady_clock::now();
  auto loaded = std::make_shared<LoadedModel>();
  loaded->memory_limit = options.memory_limit;
  const ContainerInfo info = peek_container(file);
  loaded->check_memory(info.weight_bytes);
  loaded->digest = info.digest;
  Model whole = read_container(file, keys_of(options));
  loaded->precision_names = precision_names(whole);
  std::vector<Model> precisions = split_precisions(std::move(whole));
  for (const Model& model : precisions) loaded->weight_bytes += loaded_weight_bytes(model);
  loaded->check_memory(0);

  for (Model& model : precisions) {
    const LoadOptions how = load_options_for(backend_name(options), model);
    model.heads.clear();  // They would keep the weights segment alive.
    std::vector<LoadedShape>& shapes = loaded->precisions.emplace_back();
    for (auto& executable : load_programs(std::move(model.programs), how))
      shapes.push_back(describe(std::move(executable), model.sound));
  }
  loaded->model = std::move(precisions.front());
  loaded->load_time = std::chrono::steady_clock::now() - started;
  return loaded;
}

}  // namespace omf::api

using namespace omf;
using namespace omf::api;

omf_status omf_model_load(const char* path, const omf_model_options* options, omf_model** model) {
  return load_from(options, model, [&] { return read_file(required(path, "path")); });
}

omf_status omf_model_load_buffer(const void* data, size_t bytes, const omf_model_options* options, omf_model** model) {
  return load_from(options, model, [&] {
    const Bytes borrowed({std::shared_ptr<void>(), static_cast<const uint8_t*>(required(data, "data"))}, bytes);
    const ContainerInfo info = peek_container(borrowed);
    // Only a plain file's constants would point into it.
    return info.is_compressed || info.is_encrypted ? borrowed : Bytes::copy_of(data, bytes);
  });
}

omf_status omf_model_load_fd(int fd, uint64_t offset, uint64_t bytes, const omf_model_options* options,
                             omf_model** model) {
  return load_from(options, model, [&] { return read_file_part(fd, offset, bytes); });
}

void omf_model_release(omf_model* model) { delete model; }

uint64_t omf_model_version(const omf_model* model) { return model == nullptr ? 0 : model->loaded->model.version; }
const char* omf_model_digest(const omf_model* model) {
  return model == nullptr ? nullptr : model->loaded->digest.c_str();
}

const char* omf_model_precision(const omf_model* model, size_t index) {
  if (model == nullptr || index >= model->loaded->precision_names.size()) return nullptr;
  return model->loaded->precision_names[index].c_str();
}

size_t omf_model_shape_count(const omf_model* model) { return model == nullptr ? 0 : model->loaded->shapes().size(); }

const omf_tensor_info* omf_model_input(const omf_model* model, size_t shape, size_t index) {
  return item_of(model, shape, &LoadedShape::inputs, index);
}

const omf_tensor_info* omf_model_output(const omf_model* model, size_t shape, size_t index) {
  return item_of(model, shape, &LoadedShape::outputs, index);
}

const omf_operation_info* omf_model_operation(const omf_model* model, size_t shape, size_t index) {
  return item_of(model, shape, &LoadedShape::operations, index);
}

const omf_dimension_info* omf_model_dimension(const omf_model* model, size_t shape, size_t index) {
  return item_of(model, shape, &LoadedShape::dimensions, index);
}

const char* omf_model_class_name(const omf_model* model, size_t index) {
  if (model == nullptr || index >= model->loaded->model.class_names.size()) return nullptr;
  return model->loaded->model.class_names[index].c_str();
}

const omf_sound_info* omf_model_sound(const omf_model* model, size_t shape) {
  if (shape >= omf_model_shape_count(model) || !model->loaded->shapes()[shape].sound) return nullptr;
  return &*model->loaded->shapes()[shape].sound;
}

omf_status omf_model_find_input(const omf_model* model, const char* name, size_t* index) {
  return find(model, &LoadedShape::inputs, name, index);
}

omf_status omf_model_find_output(const omf_model* model, const char* name, size_t* index) {
  return find(model, &LoadedShape::outputs, name, index);
}

const char* omf_model_fallback_reason(const omf_model* model, size_t shape, size_t operation) {
  if (omf_model_operation(model, shape, operation) == nullptr) return nullptr;
  return model->loaded->shapes()[shape].executable->fallback_reason(operation);
}
