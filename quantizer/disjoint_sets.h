#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace omf {

/// Union-find over the items 0 to count - 1, each of which starts in a set of its own.
class DisjointSets {
 public:
  explicit DisjointSets(size_t count = 0) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  size_t size() const { return parents_.size(); }

  /// The smallest member of the item's set, which stands for it.
  size_t find(size_t item) {
    while (parents_[item] != item) {
      parents_[item] = parents_[parents_[item]];  // Halves the path for the next search.
      item = parents_[item];
    }
    return item;
  }

  void unite(size_t a, size_t b) {
    a = find(a);
    b = find(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

 private:
  std::vector<size_t> parents_;
};

}  // namespace omf
