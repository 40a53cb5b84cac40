#include "quantizer/sensitivity/probe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibration/runner.h"

namespace omf {
namespace {

double energy_of(const TensorStats& stats) { return std::accumulate(stats.squares.begin(), stats.squares.end(), 0.0); }

}  // namespace

Tensor random_probe(const Tensor& output, const TensorStats* usual, std::mt19937& random) {
  // An output that is nearly silent on one sample must not outweigh all the others.
  constexpr double kLeastShareOfUsualEnergy = 1e-4;
  const TensorType& type = output.type();
  double energy = energy_of(TensorStats::of(as_floats(output.data<uint8_t>(), type), type.channels()));
  if (usual != nullptr) {
    const auto values = static_cast<double>(usual->rows) * static_cast<double>(usual->channels());
    const double usual_energy = energy_of(*usual) / values * static_cast<double>(output.elements());
    // A lone value has no cosine, and is measured against its usual size.
    energy = output.elements() == 1 ? usual_energy : std::max(energy, kLeastShareOfUsualEnergy * usual_energy);
  }
  const float size = energy > 0 ? static_cast<float>(1 / std::sqrt(2 * energy)) : 0;
  std::vector<float> probe(output.elements());
  for (float& value : probe) value = random() % 2 == 0 ? size : -size;
  return Tensor::of_floats(output.shape(), probe);
}

}  // namespace omf
