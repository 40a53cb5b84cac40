#include "format/container.h"

#include <sys/stat.h>

#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/files.h"
#include "helpers/single_op.h"
#include "helpers/tensors.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

constexpr size_t kFlagsOffset = 12;
constexpr size_t kSignatureBytes = sizeof(crypto::Signature);
constexpr size_t kChecksumBytes = sizeof(crypto::Digest);

Model small_model(int64_t outputs = 3) {
  Random random(1);
  const std::vector<Tensor> operands{random.floats({1, 4}), random.floats({outputs, 4}), random.floats({outputs})};
  return {
      {single_op_program(FullyConnected{}, operands, {}, 1)}, Preprocessing{}, {"secret class"}, "cpu", "none", "test"};
}

SealKeys keys_from(uint8_t seed) {
  SealKeys keys{crypto::SigningKey(), crypto::EncryptionKey()};
  keys.sign->bytes.fill(seed);
  keys.encrypt->bytes.fill(seed + 1);
  return keys;
}

/// What someone without the keys can do after changing a file.
std::string with_valid_checksum(const std::string& file, size_t signature_bytes) {
  const std::string body = file.substr(0, file.size() - kChecksumBytes - signature_bytes);
  const std::string signature = file.substr(body.size(), signature_bytes);
  return cat(body, signature, crypto::view(crypto::sha256(cat(crypto::view(crypto::sha256(body)), signature))));
}

bool opens(const std::string& file, const OpenKeys& keys) {
  return error_of([&] { read_container(bytes_of(file), keys); }) == "no error";
}

TEST_CASE("A model survives every kind of container", "[container]") {
  const Model model = small_model(GENERATE(3, 70'000));  // The larger spans several encrypted chunks.
  SealKeys keys = keys_from(1);
  if (GENERATE(false, true)) keys.sign.reset();
  if (GENERATE(false, true)) keys.encrypt.reset();
  const bool compress = GENERATE(false, true);

  ContainerInfo info;
  const Model read = read_container(bytes_of(write_container(model, keys, compress)), matching_keys(keys), &info);
  CHECK((write_container(read, {}, false) == write_container(model, {}, false)));
  CHECK(info.is_signed == keys.sign.has_value());
  CHECK(info.is_encrypted == keys.encrypt.has_value());
  CHECK(info.is_compressed == compress);
}

TEST_CASE("Only encryption makes two writes differ, and it hides the graph", "[container]") {
  const SealKeys keys = keys_from(1);
  CHECK(write_container(small_model(), {keys.sign}) == write_container(small_model(), {keys.sign}));
  CHECK(write_container(small_model(), keys) != write_container(small_model(), keys));
  CHECK_CONTAINS(write_container(small_model(), {}, false), "secret class");
  CHECK(write_container(small_model(), keys, false).find("secret class") == std::string::npos);
}

TEST_CASE("Damage anywhere in a file is refused", "[container]") {
  const SealKeys keys = GENERATE(SealKeys{}, keys_from(1));
  const OpenKeys open = matching_keys(keys);
  const std::string file = write_container(small_model(), keys);
  REQUIRE(opens(file, open));
  for (size_t at = 0; at < file.size(); ++at) {
    INFO("byte " << at);
    std::string flipped = file;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << (at % 8)));
    CHECK_FALSE(opens(flipped, open));
    CHECK_FALSE(opens(file.substr(0, at), open));
  }
  CHECK_FALSE(opens(file + '\0', open));
}

TEST_CASE("A signature holds against a change with a mended checksum", "[container]") {
  const SealKeys keys{keys_from(1).sign};
  const OpenKeys open = matching_keys(keys);
  const std::string file = write_container(small_model(), keys);
  REQUIRE(with_valid_checksum(file, kSignatureBytes) == file);
  for (size_t at = 0; at < file.size() - kChecksumBytes; ++at) {
    std::string changed = file;
    changed[at] ^= 1;
    CHECK_FALSE(opens(with_valid_checksum(changed, kSignatureBytes), open));
  }

  std::string stripped = file.substr(0, file.size() - kSignatureBytes);
  stripped[kFlagsOffset] ^= 1;
  stripped = with_valid_checksum(stripped, 0);
  CHECK(opens(stripped, {}));
  CHECK_REFUSED(read_container(bytes_of(stripped), open), "not signed");
}

TEST_CASE("Encryption alone protects the header and the content", "[container]") {
  const SealKeys keys{std::nullopt, keys_from(1).encrypt};
  std::string file = write_container(small_model(), keys);
  file[GENERATE_COPY(as<size_t>(), 70, 130, file.size() - kChecksumBytes - 1)] ^= 1;
  CHECK_REFUSED(read_container(bytes_of(with_valid_checksum(file, 0)), matching_keys(keys)), "decryption failed");
}

TEST_CASE("A wrong or missing key is named", "[container]") {
  const Bytes file = bytes_of(write_container(small_model(), keys_from(1)));
  const OpenKeys right = matching_keys(keys_from(1));
  const OpenKeys wrong = matching_keys(keys_from(5));
  CHECK_REFUSED(read_container(file, {wrong.verify, right.decrypt}), "not by the trusted key");
  CHECK_REFUSED(read_container(file, {right.verify, wrong.decrypt}), "another key");
  CHECK_REFUSED(read_container(file, {right.verify}), "--decrypt-key");
}

TEST_CASE("A changed graph with a valid checksum is refused or runs", "[container]") {
  const std::string file = write_container(small_model(), {}, false);
  int refused = 0;
  for (size_t at = 0; at < file.size() - kChecksumBytes; ++at) {
    std::string changed = file;
    changed[at] = static_cast<char>(changed[at] ^ (1 << (at % 3)));
    const auto load_and_run = [&] {
      const Program program = read_container(bytes_of(with_valid_checksum(changed, 0))).programs.front();
      if (program.arena_bytes > (1 << 20)) return;
      const Executable executable(program);
      Session(executable).run();
    };
    refused += error_of(load_and_run) == "no error" ? 0 : 1;
  }
  CHECK(refused > 200);
}

TEST_CASE("Key files are private, and never overwritten", "[container]") {
  const TempFolder folder;
  generate_key_files(folder.path());
  for (const char* secret : {"sign.pem", "encrypt.key"}) {
    struct stat status {};
    REQUIRE(::stat((folder / secret).c_str(), &status) == 0);
    CHECK((status.st_mode & 0777) == 0600);
  }
  const std::string key = content_of(folder / "encrypt.key");
  CHECK(parse_encryption_key("\xEF\xBB\xBF" + key + "\r\n").bytes == parse_encryption_key(key).bytes);
  CHECK_REFUSED(parse_encryption_key(key.substr(1)), "64 hexadecimal digits");
  CHECK_REFUSED(crypto::parse_signing_key(content_of(folder / "verify.pem")), "not a private key");

  const TempFolder partial;
  partial.write("encrypt.key", key);
  CHECK_REFUSED(generate_key_files(partial.path()), "never overwritten");
  CHECK(partial.list() == std::vector<std::string>{"encrypt.key"});
  CHECK(content_of(partial / "encrypt.key") == key);
}

TEST_CASE("A staged file replaces the old one only on commit", "[container]") {
  const TempFolder folder;
  const std::string path = folder.write("model.omf", "old");
  CHECK(StagedFile(path, "dropped").read_back().view() == "dropped");
  CHECK(content_of(path) == "old");
  StagedFile(path, "new").commit();
  CHECK(content_of(path) == "new");
  CHECK(folder.list().size() == 1);
}

}  // namespace
}  // namespace omf::test
