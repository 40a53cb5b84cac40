#include "arrays.h"

#include <cstring>

#include "format/error.h"

namespace omf::python {
namespace {

namespace nb = nanobind;

char numpy_kind(nb::dlpack::dtype dtype) {
  switch (static_cast<nb::dlpack::dtype_code>(dtype.code)) {
    case nb::dlpack::dtype_code::Float:
      return 'f';
    case nb::dlpack::dtype_code::Int:
      return 'i';
    case nb::dlpack::dtype_code::UInt:
      return 'u';
    case nb::dlpack::dtype_code::Bool:
      return 'b';
    default:
      fail("an array must hold floats, integers or booleans");
  }
}

}  // namespace

StoredArray copy_from_numpy(const InputArray& array) {
  const auto fill = [&](uint8_t* bytes) { std::memcpy(bytes, array.data(), array.nbytes()); };
  return {.kind = numpy_kind(array.dtype()),
          .element_bytes = static_cast<int>(array.itemsize()),
          .shape = Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          .data = Bytes::create(array.nbytes(), fill)};
}

nb::object copy_to_numpy(const Tensor& tensor) {
  nb::list shape;
  for (const int64_t length : tensor.shape()) shape.append(length);
  const nb::bytearray bytes(tensor.bytes().data(), tensor.bytes().size());
  return nb::module_::import_("numpy").attr("frombuffer")(bytes, name_of(tensor.type().dtype)).attr("reshape")(shape);
}

}  // namespace omf::python
