#include <fcntl.h>
#include <unistd.h>

#include "api/fixture.h"
#include "helpers/allocations.h"

namespace omf::test {
namespace {

TEST_CASE_METHOD(ApiFixture, "A model loads from a path, a buffer, or any part of a file", "[api]") {
  const bool plain = GENERATE(false, true);
  const std::string file = plain ? write_container(reopened(), {keys.sign}, false) : content_of(v1("model.omf"));
  CHECK(infer(session_of(load(folder.write("model.omf", file))).get()) == expected);

  for (const size_t offset : {0, 1, 64, 4099}) {
    std::string package = std::string(offset, 'x') + file + "more";
    const int descriptor = ::open(folder.write(cat("package", offset), package).c_str(), O_RDONLY);
    std::array<omf_model*, 2> models{};
    CHECK(omf_model_load_fd(descriptor, offset + 5, file.size(), &options, models.data()) == OMF_ERROR_INPUT);
    REQUIRE_OK(omf_model_load_fd(descriptor, offset, file.size(), &options, &models[0]));
    REQUIRE_OK(omf_model_load_buffer(&package[offset], file.size(), &options, &models[1]));
    ::close(descriptor);
    package.assign(package.size(), '\0');
    for (omf_model* model : models) CHECK(infer(session_of({model, omf_model_release}).get()) == expected);
  }
}

TEST_CASE_METHOD(ApiFixture, "A model describes itself", "[api]") {
  const ModelHandle model = load();
  const omf_tensor_info& image = *omf_model_input(model.get(), 0, 0);
  CHECK(std::string(image.name) == "image");
  CHECK(Shape(image.dims, image.dims + image.rank) == Shape{1, 3, 8, 8});
  CHECK(image.bytes == input.size());
  CHECK(omf_model_input(model.get(), 0, 1) == nullptr);
  CHECK(omf_model_output(model.get(), 1, 0) == nullptr);
  CHECK(std::string(omf_model_class_name(model.get(), 3)) == "d");

  size_t index = 9;
  REQUIRE_OK(omf_model_find_output(model.get(), "scores", &index));
  CHECK(index == 0);
  CHECK(omf_model_find_input(model.get(), "picture", &index) == OMF_ERROR_ARGUMENT);
  CHECK_CONTAINS(omf_last_error(), "only 'image'");
}

TEST_CASE_METHOD(ApiFixture, "Each way for a load to fail has its code", "[api]") {
  std::string path = v1("model.omf");
  omf_status wanted = OMF_ERROR_VERIFICATION;
  SECTION("wrong key") { key[0] ^= 1; }
  SECTION("no signature") { path = folder.write("unsigned.omf", write_container(reopened())); }
  SECTION("a policy without a key") {
    options.verify_key = nullptr;
    wanted = OMF_ERROR_ARGUMENT;
  }
  SECTION("no file") {
    path += "x";
    wanted = OMF_ERROR_INPUT;
  }
  SECTION("memory limit") {
    options.memory_limit = 100;
    wanted = OMF_ERROR_MEMORY;
  }
  omf_model* model = nullptr;
  CHECK(omf_model_load(path.c_str(), &options, &model) == wanted);
  CHECK(model == nullptr);
}

TEST_CASE_METHOD(ApiFixture, "Without NNRt the CPU runs the model, and says why", "[api]") {
  options.backend = OMF_BACKEND_AUTO;
  const ModelHandle model = load();
  CHECK(infer(session_of(model).get()).size() == expected.size());
  CHECK_CONTAINS(omf_model_fallback_reason(model.get(), 0, 0), "no Neural Network Runtime");
  options.backend = OMF_BACKEND_CPU;
  CHECK(omf_model_fallback_reason(load().get(), 0, 0) == nullptr);
}

TEST_CASE_METHOD(ApiFixture, "Whichever allocation fails, the result is an error code", "[api]") {
  const std::string path = v1("model.omf");
  const omf_session_options two_threads{sizeof(omf_session_options), 0, 2, 1, 0};
  options.backend = OMF_BACKEND_AUTO;
  omf_status status = OMF_ERROR_MEMORY;
  int64_t allowed = 0;
  for (; status == OMF_ERROR_MEMORY; ++allowed) {
    omf_model* model = nullptr;
    omf_session* session = nullptr;
    limit_allocations(allowed);
    status = omf_model_load(path.c_str(), &options, &model);
    if (status == OMF_OK) status = omf_session_create(model, &two_threads, &session);
    omf_session_release(session);
    omf_model_release(model);
    limit_allocations(INT64_MAX);
  }
  CHECK(status == OMF_OK);
  CHECK(allowed > 100);
}

TEST_CASE("A derived key is HKDF-SHA-256 of the seed", "[api]") {
  std::array<uint8_t, OMF_KEY_BYTES> key{};
  REQUIRE_OK(omf_derive_key("0123456789abcdef", 16, "com.example.app", key.data()));
  // openssl kdf -keylen 32 -kdfopt digest:SHA256 -kdfopt key:0123456789abcdef -kdfopt salt:"omforge model key v1"
  //     -kdfopt info:com.example.app HKDF
  CHECK(to_hex(crypto::view(key)) == "971139ffb590d9ad4d8d4f18b8fab85af6d6953d81a1e9dce328b7b4a2af4046");
  CHECK(omf_derive_key("short", 5, "com.example.app", key.data()) == OMF_ERROR_ARGUMENT);
}

}  // namespace
}  // namespace omf::test
