// How a session gets its inputs: as tensors, frames or sound, and at which lengths.

#include "format/ports.h"
#include "runtime-lite/api/session.h"

using namespace omf;
using namespace omf::api;

template <class Fill>
void omf_session::fill_input(size_t index, Fill fill) {
  check_argument(inputs_[index].bound == nullptr, "input '", shape().inputs[index].name,
                 "' is bound; write to its buffer, or bind null");
  has_results_ = inputs_[index].is_set = inputs_[index].is_from_sound = false;
  session_->use_own_memory();
  session_->prepare();  // For a state that has grown, so that the run need not.
  fill(session_->input(index));
  inputs_[index].is_set = true;
}

void omf_session::check_inputs_are_set() const {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    check_argument(inputs_[index].is_set || inputs_[index].bound != nullptr, "input '", shape().inputs[index].name,
                   "' is not set; each run needs it anew");
  }
}

void omf_session::forget_inputs() {
  has_results_ = false;
  for (Input& input : inputs_) input.is_set = input.is_from_sound = false;
}

std::vector<Tensor> omf_session::inputs() {
  check_inputs_are_set();
  session_->use_own_memory();
  session_->prepare();
  std::vector<Tensor> copies;
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const uint8_t* bound = inputs_[index].bound;
    copies.push_back(Tensor::copy_of(input_type(index), bound != nullptr ? bound : session_->input(index)));
  }
  return copies;
}

void omf_session::set_input(size_t index, const void* data, size_t bytes) {
  const omf_tensor_info& info = at(shape().inputs, index);
  if (const int64_t wanted = input_type(index).bytes(); bytes != static_cast<size_t>(wanted)) {
    const std::string lengths = lengths_text(at_top().ranges, session_->lengths());
    fail_as(ErrorKind::kUsage, "input '", info.name, "' takes ", wanted, " bytes, not ", bytes,
            lengths.empty() ? "" : cat(", at ", lengths, "; set other lengths first"));
  }
  if (bytes > 0) required(data, "data");
  fill_input(index, [&](uint8_t* input) { std::memmove(input, bytes > 0 ? data : input, bytes); });
}

void omf_session::bind_input(size_t index, const void* data, size_t capacity) {
  check_buffer(at(shape().inputs, index), data, capacity);
  inputs_[index] = {static_cast<uint8_t*>(const_cast<void*>(data)), false};
  has_results_ = false;
}

/// For a model with one input.
bool omf_session::has_ranged_input() const {
  const std::vector<Binding>& axes = at_top().ranges.input_axes;
  return std::any_of(axes.begin(), axes.end(), [](const Binding& axis) { return axis.owner == 0; });
}

void omf_session::set_lengths(const Lengths& lengths) {
  forget_inputs();
  session_->set_lengths(lengths);
}

void omf_session::set_length(const char* name, int64_t length) {
  const size_t dimension = find_dimension(at_top().ranges, name);
  check_argument(!is_carried(at_top(), dimension), "dimension '", name, "' follows the state, and cannot be set");
  if (session_->lengths()[dimension] == length) return;
  check_length(at_top().ranges.dimensions[dimension], length);
  Lengths lengths = session_->lengths();
  lengths[dimension] = length;
  set_lengths(lengths);
}

int64_t omf_session::length(const char* name) { return session_->lengths()[find_dimension(at_top().ranges, name)]; }

void omf_session::input_dims(size_t index, int64_t* dims, size_t rank) const {
  check_dims(at(shape().inputs, index), dims, rank);
  std::copy_n(input_type(index).shape.begin(), rank, dims);
}

const Preprocessing& omf_session::picture_steps() const {
  check_argument(!model_->model.preprocessing || inputs_.size() == 1,
                 "the model has several inputs; set each with omf_session_set_input");
  check_argument(frames_.has_value(), "the model has no image preprocessing; convert it with --mean and --std");
  return *model_->model.preprocessing;
}

ImagePlacement omf_session::set_frame(const omf_frame& frame) {
  const ImageView image = view_of(frame);
  const PictureFraming framing = framing_of(frame, {image.width, image.height});
  const Preprocessing& steps = picture_steps();
  // A warp has no size of its own, so it fills the input at the lengths that have been chosen.
  if (has_ranged_input() && !framing.warp) {
    const ImageRect part = framing.part_of({image.width, image.height});
    set_lengths(lengths_for_picture(steps, at_top().ranges, only_input(at_top()), part.width, part.height));
  }
  ImagePlacement placement{};
  fill_input(0, [&](uint8_t* input) { placement = frames_->run(image, framing, input_type(0), input); });
  return placement;
}

AffineMap omf_session::frame_transform(const omf_frame& frame, omf_space space) const {
  check_argument(space == OMF_SPACE_UPRIGHT || space == OMF_SPACE_SENSOR, "unknown space");
  check_argument(frame.width > 0 && frame.height > 0, "the frame is empty");
  const ImageSize size{frame.width, frame.height};
  const PictureFraming framing = framing_of(frame, size);
  const AffineMap to_upright = input_to_frame(picture_steps(), input_type(0), size, framing);
  if (space == OMF_SPACE_UPRIGHT) return to_upright;
  return framing.orientation.to_sensor(framing.orientation.turned(size)).after(to_upright);
}

FrameInput omf_session::frame_input() const {
  picture_steps();
  check_argument(!has_ranged_input(), "a pipeline needs an input of one size; convert without a range in --dim");
  return {FramePreprocessor(picture_steps(), input_type(0), at_top().inputs[0]), input_type(0)};
}

SoundStream& omf_session::sound() {
  check_argument(sound_.has_value(), "the model takes no sound; convert it with --sample-rate");
  return *sound_;
}

bool omf_session::set_input_from_sound() {
  if (!sound().is_full()) return false;
  const auto fill_with = [&](const float* values) {
    fill_input(0, [&](uint8_t* input) {
      encode_for_port(values, input_type(0).elements(), at_top().inputs[0], input_type(0).dtype, input);
    });
  };
  if (has_ranged_input()) {
    const SoundInput& steps = *model_->model.sound;
    set_lengths(steps.lengths_for_clip(at_top().ranges, only_input(at_top()), static_cast<int64_t>(sound_->heard())));
    steps.validate(input_type(0));
    std::optional<FeatureExtractor> extractor;
    if (steps.features) extractor.emplace(steps, input_type(0));
    fill_with(extractor ? extractor->extract(sound_->samples(), /*follows_last=*/false) : sound_->samples());
  } else {
    fill_with(sound_->values());
  }
  inputs_[0].is_from_sound = true;
  return true;
}

/// An input that was set from one stream's sound must not be run as part of another.
void omf_session::forget_window() {
  if (inputs_[0].is_from_sound) inputs_[0] = {};
}
