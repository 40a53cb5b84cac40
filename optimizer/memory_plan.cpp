#include "optimizer/memory_plan.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>

namespace omf {
namespace {

/// The memory of a tensor and of its reshapes.
struct Buffer {
  int64_t bytes;
  int64_t first, last;  ///< The operations between which it is alive; -1 is before the first.
  std::vector<TensorId> tensors;
  int64_t offset = 0;
};

/// In order of birth.
std::vector<Buffer> find_buffers(const Program& program) {
  const std::vector<int64_t> last_uses = program.last_uses();
  std::vector<Buffer> buffers;
  std::vector<size_t> buffer_of(program.tensors.size());
  const auto create = [&](TensorId id, int64_t step) {
    buffer_of[id] = buffers.size();
    buffers.push_back({.bytes = round_up(program.type(id).bytes(), kAlignment),
                       .first = step,
                       .last = last_uses[id],
                       .tensors = {id}});
  };
  for (const Port& port : program.inputs) create(port.tensor, -1);
  for (const State& state : program.states) create(state.input, -1);
  for (int64_t step = 0; step < std::ssize(program.operations); ++step) {
    const auto& operation = program.operations[step];
    if (!std::holds_alternative<Reshape>(operation.op) || program.tensors[operation.inputs[0]].constant) {
      for (const TensorId id : operation.outputs) create(id, step);
      continue;
    }
    const TensorId view = operation.outputs[0];
    buffer_of[view] = buffer_of[operation.inputs[0]];
    Buffer& buffer = buffers[buffer_of[view]];
    buffer.tensors.push_back(view);
    buffer.last = std::max(buffer.last, last_uses[view]);
  }
  return buffers;
}

int64_t peak_of(const std::vector<Buffer>& buffers) {
  std::map<int64_t, int64_t> changes;
  for (const Buffer& buffer : buffers) {
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const auto& [step, change] : changes) {
    live += change;
    peak = std::max(peak, live);
  }
  return peak;
}

/// Puts each buffer, in the given order, into the lowest gap among those placed before. Quadratic.
int64_t place_in_lowest_gaps(const std::vector<Buffer*>& order) {
  std::vector<const Buffer*> by_offset;
  int64_t size = 0;
  for (Buffer* buffer : order) {
    buffer->offset = 0;
    for (const Buffer* other : by_offset) {
      if (other->last < buffer->first || other->first > buffer->last) continue;
      if (other->offset >= buffer->offset + buffer->bytes) break;
      buffer->offset = std::max(buffer->offset, other->offset + other->bytes);
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, buffer->offset, {}, &Buffer::offset), buffer);
    size = std::max(size, buffer->offset + buffer->bytes);
  }
  return size;
}

/// Starts with the largest first. While the plan is too loose, the buffer that ends highest moves up the order.
int64_t place_tightly(std::vector<Buffer>& buffers, int attempts) {
  std::vector<Buffer*> order;
  order.reserve(buffers.size());
  for (Buffer& buffer : buffers) order.push_back(&buffer);
  std::ranges::stable_sort(order, std::greater(), &Buffer::bytes);
  const int64_t peak = peak_of(buffers);
  const int64_t good_enough = peak + peak / 50;  // Within 2% of what no plan can beat.
  std::vector<Buffer*> best_order = order;
  int64_t best = place_in_lowest_gaps(order);
  std::minstd_rand random;  // NOLINT(cert-msc51-cpp): plans must be reproducible.
  for (int attempt = 0; attempt < attempts && best > good_enough; ++attempt) {
    const auto top =
        std::ranges::max_element(order, {}, [](const Buffer* buffer) { return buffer->offset + buffer->bytes; });
    std::rotate(order.begin() + static_cast<ptrdiff_t>(random() % (top - order.begin() + 1)), top, top + 1);
    if (const int64_t size = place_in_lowest_gaps(order); size < best) {
      best = size;
      best_order = order;
    }
  }
  return place_in_lowest_gaps(best_order);
}

/// Allocates and frees in execution order, with best fit. Looser, but n log n.
int64_t place_in_sequence(std::vector<Buffer>& buffers) {
  std::multimap<int64_t, const Buffer*> by_death;
  std::set<std::pair<int64_t, int64_t>> gaps;  // Size and offset.
  int64_t size = 0;
  for (Buffer& buffer : buffers) {
    while (!by_death.empty() && by_death.begin()->first < buffer.first) {
      const Buffer* dead = by_death.begin()->second;
      gaps.emplace(dead->bytes, dead->offset);
      by_death.erase(by_death.begin());
    }
    const auto gap = gaps.lower_bound({buffer.bytes, 0});
    buffer.offset = gap == gaps.end() ? size : gap->second;
    if (gap != gaps.end()) {
      if (gap->first > buffer.bytes) gaps.emplace(gap->first - buffer.bytes, gap->second + buffer.bytes);
      gaps.erase(gap);
    }
    size = std::max(size, buffer.offset + buffer.bytes);
    by_death.emplace(buffer.last, &buffer);
  }
  return size;
}

}  // namespace

void plan_memory(Program& program) {
  // An attempt compares every pair of buffers. These bounds keep planning to a small part of a second.
  constexpr size_t kMostPlacedTightly = 2000;
  constexpr size_t kMostAttempts = 200;
  constexpr size_t kMostComparisons = 20'000'000;
  std::vector<Buffer> buffers = find_buffers(program);
  const size_t comparisons_per_attempt = buffers.size() * buffers.size() + 1;
  const int attempts = static_cast<int>(std::min(kMostAttempts, kMostComparisons / comparisons_per_attempt));
  program.arena_bytes =
      buffers.size() <= kMostPlacedTightly ? place_tightly(buffers, attempts) : place_in_sequence(buffers);
  for (const Buffer& buffer : buffers) {
    for (const TensorId id : buffer.tensors) program.tensors[id].arena_offset = buffer.offset;
  }
}

int64_t peak_live_bytes(const Program& program) { return peak_of(find_buffers(program)); }

}  // namespace omf
