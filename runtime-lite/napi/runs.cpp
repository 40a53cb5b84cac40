#include "runs.h"

#include <cmath>

namespace omf::js {
namespace {

napi_value make_transform(const Maker& make, const omf_transform& map) {
  return make.array({make.number(map.xx), make.number(map.xy), make.number(map.x0), make.number(map.yx),
                     make.number(map.yy), make.number(map.y0)});
}

Finish finish_with(RunResult result) {
  return [given = std::move(result)](const Maker& make) { return given.to_js(make); };
}

/// For each dimension that a caller chooses: its name, which the model keeps, and the given length or else the top.
std::vector<std::pair<const char*, int64_t>> chosen_lengths(const Loaded& loaded, const Value& given) {
  std::vector<std::pair<const char*, int64_t>> lengths;
  for (size_t index = 0; const auto* info = omf_model_dimension(loaded.model, loaded.shape, index); ++index) {
    const Value length = given[info->name];
    if (length.given() || info->follows_state == 0)
      lengths.emplace_back(info->name, length.given() ? length.int32() : info->high);
  }
  return lengths;
}

/// Feeds a piece of sound, and runs every window that it completes.
std::vector<RunResult> run_windows(const Turn& turn, omf_pcm_format format, const std::string& pcm, bool ends) {
  const size_t sample_bytes = format == OMF_PCM_INT16 ? sizeof(int16_t) : sizeof(float);
  std::vector<RunResult> windows;
  int ready = 0;
  size_t offset = 0;
  do {
    turn.check_not_cancelled();
    size_t taken = 0;
    check(omf_session_feed_sound(turn.session(), format, pcm.data() + offset, (pcm.size() - offset) / sample_bytes,
                                 &taken, &ready));
    offset += taken * sample_bytes;
    if (ready != 0) windows.push_back(turn.run());
  } while (offset < pcm.size());
  if (!ends) return windows;
  check(omf_session_end_sound(turn.session(), &ready));
  if (ready != 0) windows.push_back(turn.run());
  return windows;
}

template <Work (*kRun)(const Call&, const Turn&)>
napi_value run_here(const Call& call) {
  return promise(call.env, [&] { return kRun(call, Turn(call.loaded(), call.argument(1, "options"))); });
}

}  // namespace

omf_transform transform_of(const Value& given) {
  std::vector<float> numbers;
  for (const Value& item : given.items()) numbers.push_back(static_cast<float>(item.number(0x1p53, -0x1p53)));
  given.expect(numbers.size() == 6, "six numbers");
  return {numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5]};
}

OwnedFrame::OwnedFrame(const Value& given) {
  given.with_keys({"pixels", "format", "width", "height", "rowStride", "chromaOffset", "chromaStride", "videoRange",
                   "u", "v", "chromaStep", "rotation", "mirror", "crop", "warp"});
  frame_.struct_size = sizeof(frame_);
  frame_.format =
      static_cast<omf_pixel_format>(given["format"].choice({"rgb", "bgr", "rgba", "nv21", "nv12", "gray", "yuv420"}));
  frame_.width = given["width"].int32();
  frame_.height = given["height"].int32();
  frame_.row_stride = given["rowStride"].int32();
  frame_.chroma_offset = given["chromaOffset"].size();
  frame_.video_range = given["videoRange"].flag() ? 1 : 0;
  frame_.chroma_stride = given["chromaStride"].size();
  frame_.chroma_step = given["chromaStep"].size();
  frame_.rotation = given["rotation"].signed_int32();
  frame_.mirror = given["mirror"].flag() ? 1 : 0;
  const Value crop = given["crop"];
  crop.with_keys({"left", "top", "width", "height"});
  frame_.crop = {crop["left"].signed_int32(), crop["top"].signed_int32(), crop["width"].int32(),
                 crop["height"].int32()};
  if (given["warp"].given()) frame_.warp = transform_of(given["warp"]);
  pixels_ = given["pixels"].bytes();
  if (frame_.format != OMF_PIXELS_YUV420) return;
  u_ = given["u"].bytes();
  v_ = given["v"].bytes();
}

omf_frame OwnedFrame::view() const {
  omf_frame frame = frame_;
  frame.pixels = pixels_.data();
  frame.bytes = pixels_.size();
  frame.u = {u_.data(), u_.size()};
  frame.v = {v_.data(), v_.size()};
  return frame;
}

RunResult RunResult::of(const Loaded& loaded, bool with_values) {
  RunResult result;
  for (size_t index = 0; const omf_tensor_info* info = omf_model_output(loaded.model, loaded.shape, index); ++index) {
    const void* data = nullptr;
    size_t bytes = 0;
    if (with_values) check(omf_session_output(loaded.session, index, &data, &bytes));
    Output& output = result.outputs.emplace_back(Output{kTypes.at(info->type), "", std::vector<int64_t>(info->rank)});
    if (bytes > 0) output.bytes.assign(static_cast<const char*>(data), bytes);
    check(omf_session_output_dims(loaded.session, index, output.dims.data(), output.dims.size()));
  }
  return result;
}

void RunResult::locate(const omf_session* session, const omf_frame& frame) {
  check(omf_session_frame_transform(session, &frame, OMF_SPACE_UPRIGHT, &to_upright.emplace()));
  check(omf_session_frame_transform(session, &frame, OMF_SPACE_SENSOR, &to_sensor.emplace()));
}

napi_value RunResult::to_js(const Maker& make) const {
  std::vector<napi_value> arrays;
  std::vector<napi_value> shapes;
  for (const auto& [type, bytes, dims] : outputs) {
    arrays.push_back(make.typed_array(type.array, type.bytes, bytes));
    shapes.push_back(make_dims(make, dims.data(), dims.size()));
  }
  napi_value place = !mapping ? make.nothing()
                              : make.object({{"left", make.number(mapping->left)},
                                             {"top", make.number(mapping->top)},
                                             {"width", make.number(mapping->width)},
                                             {"height", make.number(mapping->height)}});
  napi_value result = make.object({{"outputs", make.array(arrays)}, {"dims", make.array(shapes)}, {"mapping", place}});
  if (to_upright && to_sensor)
    make.extend(result,
                {{"toUpright", make_transform(make, *to_upright)}, {"toSensor", make_transform(make, *to_sensor)}});
  if (ran_here_because)
    make.extend(result,
                {{"ranRemotely", make.flag(ran_here_because->empty())}, {"reason", make.text(*ran_here_because)}});
  return result;
}

Turn::Turn(const Handle& loaded, const Value& options, Runner runner)
    : loaded_(loaded.get()), runner_(std::move(runner)), cancellations_(loaded_->cancellations) {
  options.with_keys({"timeoutMs", "resetState", "lengths", "end"});
  deadline_us_ = static_cast<uint64_t>(std::ceil(1000 * options["timeoutMs"].number()));
  resets_state_ = options["resetState"].flag();
  lengths_ = chosen_lengths(*loaded_, options["lengths"]);
}

void Turn::begin() const {
  check_not_cancelled();
  if (resets_state_) check(omf_session_reset_state(session()));
}

void Turn::set_lengths() const {
  for (const auto& [name, length] : lengths_) check(omf_session_set_length(session(), name, length));
}

RunResult Turn::run(bool with_values) const {
  std::optional<std::string> reason;
  if (runner_) {
    reason = runner_(deadline_us_);
  } else {
    check(omf_session_run(session(), deadline_us_));
  }
  // A run that has changed the state must not pass for one that did not happen.
  if (omf_session_state_bytes(session()) == 0) check_not_cancelled();
  RunResult result = RunResult::of(*loaded_, with_values);
  result.ran_here_because = reason;
  return result;
}

void Turn::check_not_cancelled() const {
  if (loaded_->cancellations != cancellations_) throw Failure{OMF_ERROR_CANCELLED, "the run was cancelled"};
}

Work run_tensors(const Call& call, const Turn& turn) {
  const Loaded& loaded = *turn.loaded();
  const Value given = call.argument(0, "inputs");
  std::vector<std::string> inputs;
  for (const Value& input : given.items()) {
    const omf_tensor_info* info = omf_model_input(loaded.model, loaded.shape, inputs.size());
    input.expect(info != nullptr, "left out: the model has no such input");
    input.expect(input.may_hold(kTypes.at(info->type).array), kTypes.at(info->type).name);
    inputs.emplace_back(input.bytes());
  }
  given.expect(omf_model_input(loaded.model, loaded.shape, inputs.size()) == nullptr, "one for each of the model's");
  return in_turn(turn.loaded(), [turn, copies = std::move(inputs)] {
    turn.begin();
    turn.set_lengths();
    for (size_t index = 0; index < copies.size(); ++index)
      check(omf_session_set_input(turn.session(), index, copies[index].data(), copies[index].size()));
    return finish_with(turn.run());
  });
}

Work run_frame(const Call& call, const Turn& turn) {
  return in_turn(turn.loaded(), [turn, owned = OwnedFrame(call.argument(0, "frame"))] {
    turn.begin();
    const omf_frame frame = owned.view();
    omf_mapping mapping{};
    check(omf_session_set_frame(turn.session(), &frame, &mapping));
    RunResult result = turn.run();
    result.mapping = mapping;
    result.locate(turn.session(), frame);
    return finish_with(std::move(result));
  });
}

Work run_sound(const Call& call, const Turn& turn) {
  const Value given = call.argument(0, "samples");
  const bool has_floats = given.may_hold(napi_float32_array);
  // A bare ArrayBuffer may hold either.
  given.expect(has_floats != given.may_hold(napi_int16_array), "a Float32Array or an Int16Array");
  const omf_pcm_format format = has_floats ? OMF_PCM_FLOAT32 : OMF_PCM_INT16;
  const bool ends = call.argument(1, "options")["end"].flag();
  return in_turn(turn.loaded(), [turn, format, ends, pcm = std::string(given.bytes())]() -> Finish {
    try {
      turn.begin();
      return [windows = run_windows(turn, format, pcm, ends)](const Maker& make) {
        std::vector<napi_value> results;
        results.reserve(windows.size());
        for (const RunResult& window : windows) results.push_back(window.to_js(make));
        return make.array(results);
      };
    } catch (Failure& failure) {
      if (failure.status == OMF_ERROR_CANCELLED || failure.status == OMF_ERROR_DEADLINE)
        failure.message += "; part of the sound is lost, so reset or restore the state";
      throw;
    }
  });
}

void add_runs(const Maker& make, napi_value model) {
  make.extend(model, {{"run", function<run_here<run_tensors>>(make)},
                      {"runFrame", function<run_here<run_frame>>(make)},
                      {"runSound", function<run_here<run_sound>>(make)}});
}

}  // namespace omf::js
