#include "runtime-lite/network/protocol.h"

#include <array>
#include <nlohmann/json.hpp>
#include <utility>

namespace omf::network {
namespace {

using Json = nlohmann::json;

/// In the order of DType.
constexpr std::array kDatatypes{"FP32", "FP16", "INT8", "UINT8", "INT32", "INT64", "BOOL"};
static_assert(kDatatypes.size() == static_cast<size_t>(DType::kLast) + 1);

/// Enough for the names and shapes of hundreds of tensors, or for the status of a model's every operation.
constexpr size_t kMostResponseJsonBytes = 8 << 20;

const char* datatype_of(DType dtype) { return kDatatypes.at(static_cast<size_t>(dtype)); }

std::string text_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// Runs `read` on the JSON of a message and the bytes that follow it.
template <class Read>
auto read_message(const Message& message, size_t most_json_bytes, Read read) {
  const std::string_view body = message.body;
  const size_t json_bytes = message.json_bytes.value_or(body.size());
  require(json_bytes <= body.size(), Message::kJsonBytesHeader, " is more than the body has");
  if (json_bytes > most_json_bytes)
    throw HttpError(kTooLarge, cat("the JSON has ", json_bytes, " bytes, and this model takes ", most_json_bytes));
  try {
    return read(Json::parse(body.substr(0, json_bytes)), body.substr(json_bytes));
  } catch (const Json::exception& error) {
    fail("the JSON does not follow the protocol: ", error.what());
  }
}

const Json& array_at(const Json& object, const char* key) {
  const Json& array = object.at(key);
  require(array.is_array(), "'", key, "' must be an array");
  return array;
}

template <class Value>
Value parameter(const Json& object, const char* key, const Value& otherwise) {
  const auto parameters = object.find("parameters");
  return parameters == object.end() || parameters->is_null() ? otherwise : parameters->value(key, otherwise);
}

int64_t whole_number(const Json& number) {
  const bool fits = number.is_number_integer() && !(number.is_number_unsigned() && number.get<uint64_t>() > INT64_MAX);
  require(fits, "a whole number is expected");
  return number.get<int64_t>();
}

TensorType read_type(const Json& entry) {
  const auto datatype = entry.at("datatype").get<std::string>();
  const auto* known = std::find(kDatatypes.begin(), kDatatypes.end(), datatype);
  require(known != kDatatypes.end(), "no model has the datatype ", datatype);
  TensorType type{static_cast<DType>(known - kDatatypes.begin())};
  for (const Json& length : array_at(entry, "shape")) type.shape.push_back(whole_number(length));
  type.validate();
  return type;
}

/// The protocol allows a flat array, or nested ones.
void collect_numbers(const Json& data, size_t levels_left, std::vector<const Json*>& numbers) {
  if (!data.is_array()) return numbers.push_back(&data);
  require(levels_left > 0, "'data' is nested more deeply than the shape");
  for (const Json& item : data) collect_numbers(item, levels_left - 1, numbers);
}

Tensor tensor_of_numbers(const TensorType& type, const Json& data) {
  std::vector<const Json*> numbers;
  collect_numbers(data, std::max<size_t>(type.shape.size(), 1), numbers);
  const auto count = static_cast<int64_t>(numbers.size());
  require(count == type.elements(), "'data' has ", count, " values, and the shape ", type.elements());
  if (type.dtype == DType::kFloat32 || type.dtype == DType::kFloat16) {
    std::vector<float> values;
    values.reserve(count);
    for (const Json* number : numbers) values.push_back(number->get<float>());
    const auto fill = [&](uint8_t* out) { cast_elements(DType::kFloat32, values.data(), type.dtype, out, count); };
    return {type, Bytes::create(type.bytes(), fill)};
  }
  std::vector<int64_t> values;
  values.reserve(count);
  for (const Json* number : numbers)
    values.push_back(number->is_boolean() ? static_cast<int64_t>(number->get<bool>()) : whole_number(*number));
  Tensor tensor = Tensor::of_ints(type.shape, values, type.dtype);
  require(tensor.to_ints() == values, "a value does not fit ", datatype_of(type.dtype));
  return tensor;
}

/// Takes its bytes off the front of `binary`, and points to them where they lie.
Tensor tensor_of_bytes(const TensorType& type, int64_t declared_bytes, std::string_view& binary) {
  require(declared_bytes == type.bytes(), "binary_data_size is ", declared_bytes, ", but ", to_string(type), " has ",
          type.bytes(), " bytes");
  const std::string_view bytes = binary.substr(0, type.bytes());
  require(static_cast<int64_t>(bytes.size()) == type.bytes(), "the body ends before its data does");
  binary.remove_prefix(bytes.size());
  const bool holds_only_truths = type.dtype != DType::kBool || bytes.find_first_not_of({"\0\1", 2}) == bytes.npos;
  require(holds_only_truths, "a BOOL is 0 or 1");
  const std::shared_ptr<const uint8_t> unowned(reinterpret_cast<const uint8_t*>(bytes.data()), [](const uint8_t*) {});
  return {type, Bytes(unowned, bytes.size())};
}

std::vector<NamedTensor> copied(std::vector<NamedTensor> tensors) {
  for (NamedTensor& named : tensors) named.tensor = Tensor::copy_of(named.tensor.type(), named.tensor.data<void>());
  return tensors;
}

std::vector<NamedTensor> read_tensors(const Json& entries, std::string_view binary) {
  std::vector<NamedTensor> tensors;
  for (const Json& entry : entries) {
    const auto name = entry.at("name").get<std::string>();
    const bool is_binary = !entry.contains("data");
    const Tensor tensor = with_context(cat("'", name, "'"), [&] {
      const TensorType type = read_type(entry);
      return is_binary ? tensor_of_bytes(type, whole_number(entry.at("parameters").at("binary_data_size")), binary)
                       : tensor_of_numbers(type, entry.at("data"));
    });
    tensors.push_back({name, tensor, is_binary});
  }
  require(binary.empty(), "the body has ", binary.size(), " bytes that belong to no tensor");
  return tensors;
}

Json numbers_of(const Tensor& tensor) {
  const DType dtype = tensor.type().dtype;
  if (dtype == DType::kFloat32 || dtype == DType::kFloat16) return tensor.to_floats();
  const std::vector<int64_t> values = tensor.to_ints();
  return dtype == DType::kBool ? Json(std::vector<bool>(values.begin(), values.end())) : Json(values);
}

Json describe(const std::string& name, DType dtype, const Shape& shape) {
  return {{"name", name}, {"datatype", datatype_of(dtype)}, {"shape", shape}};
}

Message with_tensors(Json json, const char* key, const std::vector<NamedTensor>& tensors) {
  Json& entries = json[key] = Json::array();
  std::vector<Bytes> binary;
  for (const auto& [name, tensor, is_binary] : tensors) {
    Json& entry = entries.emplace_back(describe(name, tensor.type().dtype, tensor.shape()));
    if (is_binary) {
      entry["parameters"]["binary_data_size"] = binary.emplace_back(tensor.bytes()).size();
    } else {
      entry["data"] = numbers_of(tensor);
    }
  }
  Message message{text_of(json)};
  if (!binary.empty()) message.json_bytes = message.body.size();
  message.attachments = std::move(binary);
  return message;
}

Json describe(const std::vector<PortMetadata>& ports) {
  Json entries = Json::array();
  for (const PortMetadata& port : ports) entries.push_back(describe(port.name, port.dtype, port.shape));
  return entries;
}

}  // namespace

Tensor saved_state(const StateBuffers& state) {
  return {{DType::kUint8, {state.saved_bytes()}},
          Bytes::create(state.saved_bytes(), [&](uint8_t* out) { state.save(out); })};
}

Message to_message(const InferRequest& request) {
  Json json{{"id", request.id},
            {"parameters", {{"binary_data_output", request.binary_outputs}, {"omforge_precision", request.precision}}}};
  for (const InferRequest::Output& output : request.outputs)
    json["outputs"].push_back({{"name", output.name}, {"parameters", {{"binary_data", output.is_binary}}}});
  return with_tensors(std::move(json), "inputs", request.inputs);
}

InferRequest parse_request(const Message& message, size_t most_json_bytes) {
  return read_message(message, most_json_bytes, [](const Json& json, std::string_view binary) {
    InferRequest request{read_tensors(array_at(json, "inputs"), binary)};
    request.binary_outputs = parameter(json, "binary_data_output", false);
    request.id = json.value("id", "");
    request.precision = parameter<std::string>(json, "omforge_precision", "");
    if (!json.contains("outputs")) return request;
    for (const Json& output : array_at(json, "outputs")) {
      require(parameter(output, "classification", 0.0) == 0, "this server has no 'classification' extension");
      request.outputs.push_back(
          {output.at("name").get<std::string>(), parameter(output, "binary_data", request.binary_outputs)});
    }
    return request;
  });
}

Message to_message(const InferResponse& response) {
  Json json{{"model_name", response.model_name},
            {"model_version", response.model_version},
            {"parameters", {{"omforge_digest", response.digest}, {"omforge_compute_ms", response.compute_ms}}}};
  if (!response.id.empty()) json["id"] = response.id;
  Message message = with_tensors(std::move(json), "outputs", response.outputs);
  for (const Bytes& bytes : std::exchange(message.attachments, {})) message.body += bytes.view();
  return message;
}

InferResponse parse_response(const Message& message) {
  return read_message(message, kMostResponseJsonBytes, [](const Json& json, std::string_view binary) {
    return InferResponse{copied(read_tensors(array_at(json, "outputs"), binary)),
                         json.value("model_name", ""),
                         json.value("model_version", ""),
                         json.value("id", ""),
                         parameter<std::string>(json, "omforge_digest", ""),
                         parameter(json, "omforge_compute_ms", 0.0)};
  });
}

Message error_message(const std::string& text) {
  constexpr size_t kLongestMessage = 1000;  // It may quote the request.
  return {text_of({{"error", text.substr(0, kLongestMessage)}})};
}

std::string error_in(const HttpResponse& response) {
  const Json json = Json::parse(response.message.body, nullptr, false);
  const auto error = json.find("error");
  const bool has_text = error != json.end() && error->is_string();
  return cat(has_text ? error->get<std::string>() : "it gave no reason", " (HTTP ", response.status, ")");
}

Message server_metadata() {
  return {text_of(
      {{"name", "omforge"}, {"version", OMFORGE_VERSION}, {"extensions", Json::array({"binary_tensor_data"})}})};
}

Message model_metadata(const std::string& name, uint64_t version, const std::vector<PortMetadata>& inputs,
                       const std::vector<PortMetadata>& outputs) {
  return {text_of({{"name", name},
                   {"versions", Json::array({std::to_string(version)})},
                   {"platform", "omforge_omf"},
                   {"inputs", describe(inputs)},
                   {"outputs", describe(outputs)}})};
}

Message to_message(const DeviceStatus& status) {
  Json programs = Json::array();
  for (const auto& operations : status.programs) {
    Json& entries = programs.emplace_back(Json::array());
    for (const auto& [backend, fallback] : operations)
      entries.push_back({{"backend", backend}, {"fallback", fallback}});
  }
  return {text_of({{"digest", status.digest},
                   {"cpu", status.cpu},
                   {"simd", status.simd},
                   {"backend", status.backend},
                   {"threads", status.threads},
                   {"load_ms", status.load_ms},
                   {"peak_memory_bytes", status.peak_memory_bytes},
                   {"programs", programs}})};
}

DeviceStatus parse_status(const Message& message) {
  return read_message(message, kMostResponseJsonBytes, [](const Json& json, std::string_view /*binary*/) {
    const auto text = [](const Json& object, const char* key) { return object.at(key).get<std::string>(); };
    DeviceStatus status{text(json, "digest"),
                        text(json, "cpu"),
                        text(json, "simd"),
                        text(json, "backend"),
                        static_cast<int>(whole_number(json.at("threads"))),
                        json.at("load_ms").get<double>(),
                        whole_number(json.at("peak_memory_bytes"))};
    for (const Json& operations : array_at(json, "programs")) {
      auto& placed = status.programs.emplace_back();
      for (const Json& operation : operations)
        placed.push_back({text(operation, "backend"), text(operation, "fallback")});
    }
    return status;
  });
}

}  // namespace omf::network
