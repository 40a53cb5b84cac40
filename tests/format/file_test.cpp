#include "format/file.h"

#include <filesystem>

#include "helpers/catch.h"
#include "helpers/files.h"

namespace omf::test {
namespace {

TEST_CASE("Replacing a file keeps its permissions, and goes through a link", "[container]") {
  namespace fs = std::filesystem;
  const TempFolder folder;
  const std::string target = folder.write("private.omf", "old");
  const std::string link = target + ".link";
  const fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(target, owner_only);
  fs::create_symlink("private.omf", link);

  write_file(link, "new");
  CHECK(fs::is_symlink(link));
  CHECK(content_of(target) == "new");
  CHECK(fs::status(target).permissions() == owner_only);
}

}  // namespace
}  // namespace omf::test
