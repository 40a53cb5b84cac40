#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>

#include "helpers/catch.h"
#include "helpers/files.h"
#include "support/cache.h"
#include "support/file_guard.h"
#include "support/text.h"
#include "support/workers.h"

namespace omf::test {
namespace {

TEST_CASE("No path or link lets a write reach a file that is read", "[support]") {
  namespace fs = std::filesystem;
  const TempFolder folder;
  const std::string key = folder.write("keys/k", "secret");
  fs::create_symlink("keys/k", folder / "soft");
  fs::create_hard_link(key, folder / "hard");
  fs::create_directory_symlink("keys", folder / "linked");
  fs::create_symlink("new", folder / "dangling");
  const auto clash = [](const std::string& read, const std::string& written, bool reads_first = true) {
    return error_of([&] {
      FileGuard guard;
      if (reads_first) guard.reads(read, "the key");
      guard.writes(written, "the output");
      guard.reads(read, "the key");
    });
  };
  for (const char* alias : {"keys/k", "keys/../keys/./k", "soft", "hard", "linked/k"}) {
    CHECK_CONTAINS(clash(key, folder / alias), "would be both the key");
    CHECK_CONTAINS(clash(folder / alias, key, /*reads_first=*/false), "and the output");
  }
  CHECK(clash(key, folder / "keys/other") == "no error");
  CHECK(clash("/dev/null", "/dev/null") == "no error");

  FileGuard guard;
  guard.writes(folder / "new", "the report");
  CHECK_REFUSED(guard.writes(folder / "dangling", "the output"), "both the report");
}

TEST_CASE("Text is split at separators and at every kind of line end", "[support]") {
  CHECK(split(" a, b c ,,d,", ',') == std::vector<std::string>{"a", "b c", "d"});
  CHECK(split_lines("a\rb\r\n\n c\n") == std::vector<std::string>{"a", "b", "", " c"});
  CHECK(parse_integer("-12") == -12);
  CHECK(parse_real("+1e-2") == 0.01);
  for (const char* text : {"", "1x", "1e999", "nan"}) CHECK_FALSE((parse_integer(text) || parse_real(text)));
}

TEST_CASE("Text from a file cannot drive the terminal", "[support]") {
  const std::string override_direction{'\xE2', '\x80', '\xAE'};
  CHECK(printable(cat("a\x1B[", "\xC2\x9B", "b", override_direction, "c\r\n")) == "a?[?b?c?\n");
  CHECK(printable("Größe 猫 … \xC2") == "Größe 猫 … \xC2");
  CHECK(printable_name("two\nlines") == "two?lines");
}

TEST_CASE("Workers merge in order, and report the first item's error", "[support]") {
  const Workers workers{.threads = 4};
  std::vector<size_t> merged;
  workers.in_order("", 200, [&](size_t item, int) { return [&merged, item] { merged.push_back(item); }; });
  std::vector<size_t> expected(200);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(merged == expected);
  CHECK(error_of([&] { workers.for_each("", 200, [](size_t item, int) { require(item < 50, "item ", item); }); }) ==
        "item 50");
}

TEST_CASE("A cache entry keeps every byte and every bit", "[support]") {
  const TempFolder folder;
  const Cache cache(folder.path(), "tool", {}, {});
  const nlohmann::json entry{{"bytes", std::string("\xFF\0\x80", 3)}, {"reals", {0.1F, 0.1, -INFINITY, 1e-45F}}};
  cache.save({{"inputs", 1}}, entry);
  CHECK((cache.load({{"inputs", 1}}).value() == entry));
  CHECK_FALSE(cache.load({{"inputs", "1"}}).has_value());
}

TEST_CASE("Workers that share a cache see each entry whole or not at all", "[support]") {
  const TempFolder folder;
  const Cache cache(folder.path(), "tool", crypto::EncryptionKey{}, {});
  const Workers workers{.threads = 4, .progress = [](std::string_view, size_t, size_t) {}};
  int right = 0;
  workers.in_order("caching", 60, [&](size_t item, int) {
    const nlohmann::json inputs = item % 3;
    const nlohmann::json entry = std::vector<size_t>(1000, item % 3);
    const std::optional<nlohmann::json> before = cache.load(inputs);
    cache.save(inputs, entry);
    const bool is_right = before.value_or(entry) == entry && cache.load(inputs).value_or(nullptr) == entry;
    return [&right, is_right] { right += is_right ? 1 : 0; };
  });
  CHECK(right == 60);
}

}  // namespace
}  // namespace omf::test
