#include "calibration/samples/npy.h"

#include <array>
#include <charconv>

#include "format/error.h"
#include "format/half.h"
#include "format/limits.h"

namespace omf {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

char kind_of(DType dtype) {
  constexpr std::array kKinds{'f', 'f', 'i', 'u', 'i', 'i', 'b'};
  return kKinds.at(static_cast<size_t>(dtype));
}

/// The text that follows `'key':` in the header's dictionary.
std::string_view field(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of(": '\"", header.find(':', header.find(key)));
  require(start != std::string_view::npos, "the .npy header has no ", key);
  return header.substr(start);
}

Shape parse_shape(std::string_view text) {
  require(text.starts_with('(') && text.find(')') != std::string_view::npos, "the .npy header has no valid shape");
  Shape shape;
  const char* end = text.data() + text.find(')');
  for (const char* at = text.data() + 1; at < end; ++at) {
    if (*at == ' ' || *at == ',' || *at == 'L') continue;
    const auto [next, error] = std::from_chars(at, end, shape.emplace_back());
    require(error == std::errc() && shape.back() >= 0 && shape.back() <= limits::kDimension &&
                shape.size() <= limits::kRank + 1,
            "the .npy header has no valid shape");
    at = next - 1;
  }
  return shape;
}

/// Wide enough to hold every stored value exactly, on the platforms that convert.
long double decode(const StoredArray& array, const uint8_t* element) {
  uint64_t bits = 0;
  for (int byte = 0; byte < array.element_bytes; ++byte) {
    bits |= uint64_t{element[array.big_endian ? array.element_bytes - 1 - byte : byte]} << (8 * byte);
  }
  if (array.kind == 'f') {
    return array.element_bytes == 8   ? bit_cast<double>(bits)
           : array.element_bytes == 4 ? bit_cast<float>(static_cast<uint32_t>(bits))
                                      : half_to_float(bits);
  }
  const int spare = 64 - 8 * array.element_bytes;
  return array.kind == 'i' ? static_cast<long double>(static_cast<int64_t>(bits << spare) >> spare) : bits;
}

int64_t fortran_position(const Shape& shape, int64_t index) {
  int64_t position = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    position = position * shape[axis] + index % shape[axis];
  return position;
}

}  // namespace

Tensor StoredArray::extract(int64_t first, const TensorType& type) const {
  require(product(shape) <= static_cast<int64_t>(data.size()) / element_bytes, "the file is cut short");
  if (kind == kind_of(type.dtype) && element_bytes == type.element_bytes() && !big_endian && !fortran_order) {
    return Tensor::copy_of(type, data.data() + first * element_bytes);
  }
  const auto value = [&](int64_t index) {
    return decode(
        *this, data.data() + (fortran_order ? fortran_position(shape, first + index) : first + index) * element_bytes);
  };
  const auto fill = [&](uint8_t* out) {
    for (int64_t index = 0; index < type.elements(); ++index, out += type.element_bytes()) {
      const long double exact = value(index);
      if (kind_of(type.dtype) == 'f') {
        const auto narrowed = static_cast<float>(exact);
        cast_elements(DType::kFloat32, &narrowed, type.dtype, out, 1);
        continue;
      }
      int64_t whole = exact >= -0x1p63L && exact < 0x1p63L ? static_cast<int64_t>(exact) : 0;
      cast_elements(DType::kInt64, &whole, type.dtype, out, 1);
      cast_elements(type.dtype, out, DType::kInt64, &whole, 1);
      if (whole != exact) fail("it holds ", static_cast<double>(exact), ", which is not a valid ", name_of(type.dtype));
    }
  };
  return {type, Bytes::create(type.bytes(), fill)};
}

StoredArray parse_npy(const Bytes& file) {
  require(file.view().starts_with(kMagic) && file.size() >= 12, "not a NumPy array; save it with numpy.save");
  const size_t length_bytes = file.data()[6] == 1 ? 2 : 4;
  size_t length = 0;
  std::memcpy(&length, file.data() + 8, length_bytes);
  const size_t start = 8 + length_bytes;
  require(length <= file.size() - start, "the .npy header is cut short");
  const std::string_view header = file.view().substr(start, length);
  const std::string_view descr = field(header, "descr");
  const std::string_view code = descr.substr(1, descr.find_first_of("'\"") - 1);
  constexpr std::array kNumeric{"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"};
  if (std::ranges::find(kNumeric, code) == kNumeric.end())
    unsupported("only plain numeric arrays are supported, not objects, records or text");
  return {code[0],
          code[1] - '0',
          descr[0] == '>',
          field(header, "fortran_order").starts_with("True"),
          parse_shape(field(header, "shape")),
          file.slice(start + length, file.size() - start - length)};
}

StoredArray raw_array(const Bytes& file, DType dtype) {
  return {kind_of(dtype),
          static_cast<int>(size_of(dtype)),
          false,
          false,
          {static_cast<int64_t>(file.size()) / size_of(dtype)},
          file};
}

std::string to_npy(const Tensor& tensor) {
  const Tensor plain = tensor.decoded();
  const DType dtype = plain.type().dtype;
  std::string header = cat("{'descr': '", size_of(dtype) == 1 ? "|" : "<", std::string(1, kind_of(dtype)),
                           size_of(dtype), "', 'fortran_order': False, 'shape': (");
  for (const int64_t dim : plain.shape()) header += cat(dim, ",");
  header += "), }";
  constexpr int64_t kPreamble = 10;
  header.resize(round_up(kPreamble + std::ssize(header) + 1, kAlignment) - kPreamble, ' ');
  header.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size() & 255),
                                       static_cast<char>(header.size() >> 8)};
  return cat(kMagic, version_and_length, header, plain.bytes().view());
}

}  // namespace omf
