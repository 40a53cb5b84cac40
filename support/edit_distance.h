#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace omf {

/// The fewest insertions, deletions and replacements that turn one sequence into the other (Levenshtein's distance).
template <class Sequence>
size_t edit_distance(const Sequence& from, const Sequence& to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const auto& symbol : from) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column <= to.size(); ++column) {
      const size_t replaced = diagonal + (symbol == to[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace omf
