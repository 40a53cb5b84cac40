#pragma once

#include <memory>

#include "calibration/metrics/predictor.h"
#include "calibration/tasks/task.h"
#include "runtime-lite/raw_outputs.h"

namespace omf {

/// A container's programs, ready to run, and what it says about them.
///
/// A model's raw outputs are those of the source model. With a head, they stay inside the program, and an app gets the
/// head's. Reports need both: cosine for the raw outputs, and the task's figures for the head's.
class LoadedContainer {
 public:
  /// `backend` is as for load_options_for().
  explicit LoadedContainer(Model model, const std::string& backend = "");

  /// All that it holds but the programs and their heads.
  const Model& model() const { return model_; }
  size_t shape_count() const { return shapes_.size(); }
  const Executable& executable(size_t shape) const { return *shapes_[shape].executable; }
  const Program& program(size_t shape) const { return executable(shape).program(); }
  std::vector<Signature> input_signatures() const;
  std::vector<ModelInterface> interfaces() const;
  /// For sound with a hop.
  std::optional<double> seconds_per_step() const;

  bool has_head() const { return shapes_.front().head != nullptr; }
  Signature raw_outputs(size_t shape) const;

  /// Runs a program. It gives the raw outputs and then, if there is a head, those of the head.
  Predictor predictor(size_t shape, int threads) const;
  /// Makes anything that gives raw outputs give the same list, by running the container's own head on them.
  Predictor followed_by_head(Predictor raw, size_t shape, int threads) const;
  /// Reads raw outputs that another tool has saved in a folder.
  Predictor saved_raw_outputs(const std::string& folder, size_t shape) const;

 private:
  struct LoadedShape {
    std::unique_ptr<Executable> executable;
    std::unique_ptr<Executable> head;
    std::optional<RawOutputs> raw_outputs;
  };

  Model model_;
  std::vector<LoadedShape> shapes_;
};

}  // namespace omf
