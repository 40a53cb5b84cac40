#include <utility>

#include "format/op.h"

namespace omf {
namespace {

template <class T>
constexpr bool kIsInteger = std::is_enum_v<T> || std::is_integral_v<T>;

struct FlatWriter {
  FlatOp& flat;

  template <class T>
  FlatWriter& operator()(const char* /*name*/, const T& value) {
    if constexpr (std::is_same_v<T, float>) {
      flat.floats.push_back(value);
    } else if constexpr (kIsInteger<T>) {
      flat.ints.push_back(static_cast<int64_t>(value));
    } else if constexpr (std::is_same_v<T, Shape>) {
      flat.ints.push_back(static_cast<int64_t>(value.size()));
      flat.ints.insert(flat.ints.end(), value.begin(), value.end());
    } else {
      T::attributes(value, *this);
    }
    return *this;
  }
};

/// How many attributes a struct had in version 1, where it matters: those of a nested struct lie between others.
template <class T>
constexpr size_t kAttributesInVersion1 = SIZE_MAX;
template <>
constexpr size_t kAttributesInVersion1<Activation> = 3;
template <>
constexpr size_t kAttributesInVersion1<Window> = 5;
template <>
constexpr size_t kAttributesInVersion1<AxisRange> = 2;

struct FlatReader {
  const FlatOp& flat;
  size_t next_int = 0, next_float = 0;
  size_t attributes_left = SIZE_MAX;  ///< Of the struct that is being read.

  template <class T>
  FlatReader& operator()(const char* name, T& value) {
    if (attributes_left == 0) return *this;
    --attributes_left;
    if constexpr (std::is_same_v<T, float>) {
      if (next_float < flat.floats.size()) value = flat.floats[next_float++];
    } else if constexpr (kIsInteger<T> || std::is_same_v<T, Shape>) {
      if (next_int < flat.ints.size()) read(name, flat.ints[next_int++], value);
    } else {
      const size_t left_outside = std::exchange(attributes_left, kAttributesInVersion1<T>);
      T::attributes(value, *this);
      attributes_left = left_outside;
    }
    return *this;
  }

  template <class T>
  static void read(const char* name, int64_t stored, T& value) {
    if constexpr (std::is_enum_v<T>) {
      if (stored < 0 || stored > static_cast<int64_t>(T::kLast)) unsupported("unknown ", name, " ", stored);
    }
    value = static_cast<T>(stored);
  }

  void read(const char* name, int64_t length, Shape& list) {
    require(length >= 0 && static_cast<size_t>(length) <= flat.ints.size() - next_int, name, " is cut short");
    list.assign(flat.ints.data() + next_int, flat.ints.data() + next_int + length);
    next_int += length;
  }
};

}  // namespace

FlatOp flatten(const Op& op) {
  FlatOp flat{static_cast<uint32_t>(op.index())};
  FlatWriter writer{flat};
  std::visit([&](const auto& typed) { writer("", typed); }, op);
  return flat;
}

Op unflatten(const FlatOp& flat) {
  if (flat.code >= std::variant_size_v<Op>) unsupported("operator ", flat.code, " is unknown; update omforge");
  Op op = default_op(flat.code);
  FlatReader reader{flat};
  std::visit([&](auto& typed) { reader("", typed); }, op);
  if (reader.next_int < flat.ints.size() || reader.next_float < flat.floats.size()) {
    unsupported(name_of(op), " has an unknown attribute; update omforge");
  }
  return op;
}

}  // namespace omf
