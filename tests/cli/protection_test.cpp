#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"

namespace omf::test {
namespace {

class KeyFixture {
 protected:
  KeyFixture() { succeed({"keygen", "--output-dir", folder.path()}); }

  TempFolder folder;
  std::string file = folder / "model.omf";
  Words convert{"convert", source_path("samples/fashion/model.onnx"), "-o", file};
  Words run{"run", file, "--data", source_path("samples/fashion/eval/bag")};
  Words verify_key{"--verify-key", folder / "verify.pem"}, decrypt_key{"--decrypt-key", folder / "encrypt.key"};
};

TEST_CASE_METHOD(KeyFixture, "A sealed container runs only with its keys", "[cli]") {
  succeed(convert + Words{"--sign-key", folder / "sign.pem", "--encrypt-key", folder / "encrypt.key"});
  CHECK_CONTAINS(succeed(run + verify_key + decrypt_key).out, "bag");
  CHECK_CONTAINS(succeed({"verify", file}).out, "NOT checked");
  CHECK_CONTAINS(succeed(Words{"verify", file} + verify_key).out, "valid, by key");

  succeed({"keygen", "--output-dir", folder / "other"});
  for (const Words& keys : {verify_key, verify_key + Words{"--decrypt-key", folder / "other/encrypt.key"},
                            decrypt_key + Words{"--verify-key", folder / "other/verify.pem"}}) {
    const Outcome outcome = omforge(run + keys);
    CHECK(outcome.status == 4);
    CHECK(outcome.out.empty());
  }
  succeed(convert);
  CHECK(omforge(run + verify_key).status == 4);
}

TEST_CASE_METHOD(KeyFixture, "Keys pass to and from openssl", "[cli]") {
  CHECK(spawn({"openssl", "pkey", "-pubout", "-in", folder / "sign.pem"}).out == content_of(folder / "verify.pem"));
  const std::string theirs = folder.write("theirs.pem", spawn({"openssl", "genpkey", "-algorithm", "ed25519"}).out);
  folder.write("verify.pem", spawn({"openssl", "pkey", "-pubout", "-in", theirs}).out);
  succeed(convert + Words{"--sign-key", theirs});
  succeed(Words{"verify", file} + verify_key);
}

TEST_CASE_METHOD(KeyFixture, "A key may come from the environment, never from an argument", "[cli]") {
  const std::string key = content_of(folder / "encrypt.key").substr(0, 64);
  CHECK(spawn(Words{OMFORGE_COMMAND} + convert, "export OMFORGE_ENCRYPT_KEY=" + key).status == 0);
  CHECK(omforge(run).status == 4);
  succeed(run + decrypt_key);
  CHECK_CONTAINS(spawn(Words{OMFORGE_COMMAND} + convert, "export OMFORGE_SIGN_KEY=").err, "set but empty");

  const Outcome typed = omforge(convert + Words{"--encrypt-key", key});
  CHECK(typed.status == 2);
  CHECK(typed.err.find(key) == std::string::npos);
}

}  // namespace
}  // namespace omf::test
