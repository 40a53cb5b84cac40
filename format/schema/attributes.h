#pragma once

#include <model_generated.h>

#include "format/op.h"

/// Stores an operator in its table of model.fbs. Attributes and fields are paired by name, through the descriptions of
/// tables that flatc generates, so an operator needs no code here.
namespace omf {

struct StoredOperator {
  schema::Operator type;
  flatbuffers::Offset<void> table;
};

StoredOperator write_operator(flatbuffers::FlatBufferBuilder& out, const Op& op);
/// The operation must have passed the verifier.
Op read_operator(const schema::Operation& operation);

/// Throws if a verified table sets a field beyond those that `description` lists.
void refuse_unknown_fields(const void* table, const flatbuffers::TypeTable& description);

}  // namespace omf
