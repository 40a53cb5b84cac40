#include "format/schema/attributes.h"

#include <functional>
#include <string_view>
#include <vector>

#include "format/schema/reading.h"

namespace omf {
namespace {

using flatbuffers::TypeTable;

template <class T>
constexpr bool kIsTable = std::is_class_v<T> && !std::is_same_v<T, Shape>;

/// The scalar that stands for an attribute in the file.
template <class T>
using ScalarFor = std::conditional_t<std::is_enum_v<T> || std::is_same_v<T, bool>, uint8_t, T>;

template <class T>
constexpr flatbuffers::ElementaryType field_type() {
  if (kIsTable<T>) return flatbuffers::ET_SEQUENCE;
  if (std::is_enum_v<T>) return flatbuffers::ET_UCHAR;
  if (std::is_same_v<T, bool>) return flatbuffers::ET_BOOL;
  if (std::is_same_v<T, float>) return flatbuffers::ET_FLOAT;
  return flatbuffers::ET_LONG;
}

struct Field {
  flatbuffers::voffset_t slot;
  const TypeTable* description;  ///< Of its enum or table, if it is one.
};

const TypeTable* description_of_member(const TypeTable& owner, size_t index) {
  const int reference = owner.type_codes[index].sequence_ref;
  return reference < 0 ? nullptr : owner.type_refs[reference]();
}

/// The field for an attribute. Its type is checked, since the verifier has vouched only for the type in the schema.
template <class T>
Field field_named(std::string_view name, const TypeTable& table) {
  for (size_t index = 0; index < table.num_elems; ++index) {
    const flatbuffers::TypeCode& type = table.type_codes[index];
    const bool same_type = type.base_type == field_type<T>() && (type.is_repeating != 0) == std::is_same_v<T, Shape>;
    if (name == table.names[index] && same_type) {
      return {flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(index)),
              description_of_member(table, index)};
    }
  }
  internal_error("model.fbs has no field '", name, "' of the attribute's type");
}

/// The Operator union starts with NONE, and then follows Op.
const TypeTable& description_of(const Op& op) {
  const TypeTable& all = *schema::OperatorTypeTable();
  const size_t member = op.index() + 1;
  const std::string_view name = std::visit([](const auto& typed) { return typed.kName; }, op);
  ensure(member < all.num_elems && name == all.names[member], "model.fbs does not list ", name, " where Op does");
  return *description_of_member(all, member);
}

class AttributeWriter {
 public:
  template <class Struct>
  static flatbuffers::Offset<void> write(flatbuffers::FlatBufferBuilder& out, const Struct& value,
                                         const TypeTable& description) {
    AttributeWriter writer(out, description);
    Struct::attributes(value, writer);
    return writer.finish();
  }

  /// Lists and nested tables have to be written before their table starts, so the fields themselves wait.
  template <class T>
  AttributeWriter& operator()(const char* name, const T& value) {
    const Field field = field_named<T>(name, description_);
    if constexpr (kIsTable<T>) {
      add_offset(field, write(out_, value, *field.description));
    } else if constexpr (std::is_same_v<T, Shape>) {
      add_offset(field, out_.CreateVector(value).Union());
    } else {
      waiting_.emplace_back([this, field, value] { out_.AddElement(field.slot, static_cast<ScalarFor<T>>(value)); });
    }
    return *this;
  }

 private:
  AttributeWriter(flatbuffers::FlatBufferBuilder& out, const TypeTable& description)
      : out_(out), description_(description) {}

  void add_offset(const Field& field, flatbuffers::Offset<void> offset) {
    waiting_.emplace_back([this, field, offset] { out_.AddOffset(field.slot, offset); });
  }

  flatbuffers::Offset<void> finish() {
    const flatbuffers::uoffset_t start = out_.StartTable();
    for (const auto& add_field : waiting_) add_field();
    return out_.EndTable(start);
  }

  flatbuffers::FlatBufferBuilder& out_;
  const TypeTable& description_;
  std::vector<std::function<void()>> waiting_;
};

struct AttributeReader {
  const flatbuffers::Table& table;
  const TypeTable& description;

  template <class Struct>
  static void read(const void* table, const TypeTable& description, Struct& value) {
    refuse_unknown_fields(table, description);
    AttributeReader reader{*static_cast<const flatbuffers::Table*>(table), description};
    Struct::attributes(value, reader);
  }

  template <class T>
  AttributeReader& operator()(const char* name, T& value) {
    const Field field = field_named<T>(name, description);
    if (!table.CheckField(field.slot)) return *this;
    if constexpr (kIsTable<T>) {
      read(table.GetPointer<const void*>(field.slot), *field.description, value);
    } else if constexpr (std::is_same_v<T, Shape>) {
      value = reading::numbers_of(table.GetPointer<const flatbuffers::Vector<int64_t>*>(field.slot));
    } else if constexpr (std::is_enum_v<T>) {
      value = reading::known_value<T>(table.GetField<uint8_t>(field.slot, 0), name);
    } else {
      value = static_cast<T>(table.GetField<ScalarFor<T>>(field.slot, 0));
    }
    return *this;
  }
};

}  // namespace

StoredOperator write_operator(flatbuffers::FlatBufferBuilder& out, const Op& op) {
  const TypeTable& description = description_of(op);
  return {static_cast<schema::Operator>(op.index() + 1),
          std::visit([&](const auto& typed) { return AttributeWriter::write(out, typed, description); }, op)};
}

Op read_operator(const schema::Operation& operation) {
  const auto member = static_cast<size_t>(operation.op_type());
  if (member > std::variant_size_v<Op>) reading::too_new("operator ", member);
  require(member != 0 && operation.op() != nullptr, "an operation has no operator");
  Op op = default_op(member - 1);
  const TypeTable& description = description_of(op);
  std::visit([&](auto& typed) { AttributeReader::read(operation.op(), description, typed); }, op);
  return op;
}

void refuse_unknown_fields(const void* table, const TypeTable& description) {
  using flatbuffers::voffset_t;
  const auto& fields = *static_cast<const flatbuffers::Table*>(table);
  const size_t end_of_slots = flatbuffers::ReadScalar<voffset_t>(fields.GetVTable());
  const size_t first_unknown = flatbuffers::FieldIndexToOffset(static_cast<voffset_t>(description.num_elems));
  for (size_t slot = first_unknown; slot < end_of_slots; slot += sizeof(voffset_t)) {
    if (fields.CheckField(static_cast<voffset_t>(slot))) reading::too_new("a further field");
  }
}

}  // namespace omf
