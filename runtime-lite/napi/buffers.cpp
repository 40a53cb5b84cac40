// Inputs and outputs that JavaScript and a run share, so that neither is copied.

#include "runs.h"

namespace omf::js {
namespace {

/// The memory is ours and only lent to JavaScript, which could otherwise detach it in the middle of a run.
using Block = std::shared_ptr<std::vector<uint64_t>>;

struct SharedBuffers {
  std::weak_ptr<Loaded> loaded;
  std::vector<Block> inputs, outputs;
};

napi_value lend(const Maker& make, const omf_tensor_info& port, std::vector<Block>& blocks) {
  const size_t words = (port.bytes + OMF_BUFFER_PADDING) / sizeof(uint64_t) + 1;
  auto* lent = new Block(blocks.emplace_back(std::make_shared<std::vector<uint64_t>>(words)));
  const napi_finalize give_back = [](napi_env, void* /*data*/, void* block) { delete static_cast<Block*>(block); };
  napi_value buffer = nullptr;
  if (napi_create_external_arraybuffer(make.env, (*lent)->data(), port.bytes, give_back, lent, &buffer) != napi_ok) {
    delete lent;
    throw Failure{OMF_ERROR_UNSUPPORTED, "this JavaScript engine cannot share memory; use run()"};
  }
  const ElementType& type = kTypes.at(port.type);
  return make.make(napi_create_typedarray, type.array, port.bytes / type.bytes, buffer, size_t{0});
}

/// Binds them while it lives.
class Binding {
 public:
  Binding(omf_session* session, const SharedBuffers& buffers) : session_(session), buffers_(buffers) { bind(true); }
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding() { bind(false); }

 private:
  /// They were made for these ports, so the calls cannot fail.
  void bind(bool binds) const {
    const auto bind_all = [&](auto call, const std::vector<Block>& blocks) {
      for (size_t index = 0; index < blocks.size(); ++index)
        call(session_, index, binds ? blocks[index]->data() : nullptr, blocks[index]->size() * sizeof(uint64_t));
    };
    bind_all(omf_session_bind_input, buffers_.inputs);
    bind_all(omf_session_bind_output, buffers_.outputs);
  }

  omf_session* session_;
  const SharedBuffers& buffers_;
};

napi_value run_in_place(const Call& call) {
  return promise(call.env, [&] {
    const SharedBuffers& buffers = call.native<SharedBuffers>();
    const Handle loaded = buffers.loaded.lock();
    if (loaded == nullptr) throw Failure{OMF_ERROR_ARGUMENT, "the model is closed"};
    return in_turn(loaded, [buffers, turn = Turn(loaded, call.argument(0, "options"))]() -> Finish {
      turn.begin();
      turn.set_lengths();
      const Binding bound(turn.session(), buffers);
      return [result = turn.run(false)](const Maker& make) {
        return Value(make.env, result.to_js(make), "")["dims"].get();
      };
    });
  });
}

napi_value create_buffers(const Call& call) {
  const Handle loaded = call.loaded();
  SharedBuffers buffers{loaded};
  const auto arrays_for = [&](decltype(omf_model_input) port_at, std::vector<Block>& blocks) {
    std::vector<napi_value> arrays;
    while (const omf_tensor_info* port = port_at(loaded->model, loaded->shape, arrays.size()))
      arrays.push_back(lend(call, *port, blocks));
    return call.array(arrays);
  };
  napi_value object = call.object({{"inputs", arrays_for(omf_model_input, buffers.inputs)},
                                   {"outputs", arrays_for(omf_model_output, buffers.outputs)},
                                   {"run", function<run_in_place>(call)},
                                   {"model", call.self}});  // Keeps it from being collected.
  return attach(call, object, buffers);
}

}  // namespace

void add_buffers(const Maker& make, napi_value model) {
  make.extend(model, {{"createBuffers", function<create_buffers>(make)}});
}

}  // namespace omf::js
