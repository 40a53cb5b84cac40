#include "calibration/samples/npz.h"

#include <zip.h>

#include <deque>

#include "format/error.h"
#include "format/limits.h"

namespace omf {
namespace {

using Source = std::unique_ptr<zip_source_t, void (*)(zip_source_t*)>;
using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

Source zip_source_of(std::string_view content) {
  Source source(zip_source_buffer_create(content.data(), content.size(), 0, nullptr), zip_source_free);
  if (source == nullptr) throw std::bad_alloc();
  return source;
}

Archive open_archive(const Source& source, int flags,
                     const char* complaint = "not a complete NumPy archive; save it with numpy.savez") {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  require(archive != nullptr, complaint);
  zip_source_keep(source.get());  // The archive has taken over a reference.
  return archive;
}

Bytes read_member(zip_t* archive, zip_uint64_t index, zip_uint64_t size, bool whole) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(zip_fopen_index(archive, index, 0), zip_fclose);
  return Bytes::create(size, [&](uint8_t* out) {
    char beyond = 0;  // Reading to the end is what checks the CRC.
    require(member != nullptr && zip_fread(member.get(), out, size) == static_cast<zip_int64_t>(size) &&
                (!whole || zip_fread(member.get(), &beyond, 1) == 0),
            "the archive is damaged");
  });
}

}  // namespace

std::map<std::string, StoredArray> parse_npz(const Bytes& file, bool shapes_only) {
  constexpr zip_uint64_t kHeaderBytes = 4096;
  const Source source = zip_source_of(file.view());
  const Archive archive = open_archive(source, ZIP_RDONLY);
  std::map<std::string, StoredArray> arrays;
  zip_uint64_t room = limits::kSampleFileBytes;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t member;
    require(zip_stat_index(archive.get(), index, ZIP_FL_ENC_RAW, &member) == 0, "the archive is damaged");
    require(member.size <= room, "it unpacks to more than the limit of ", limits::kSampleFileBytes / limits::kGiB,
            " GiB; split it");
    room -= member.size;
    std::string name = member.name;
    if (!name.ends_with(".npy")) continue;
    name.resize(name.size() - 4);
    const Bytes bytes = read_member(archive.get(), index,
                                    shapes_only ? std::min(member.size, kHeaderBytes) : member.size, !shapes_only);
    arrays[name] = with_context(cat("array '", name, "'"), [&] { return parse_npy(bytes); });
  }
  return arrays;
}

Bytes unzip_file(const Bytes& archive_file, const std::string& name, int64_t most_bytes) {
  const Source source = zip_source_of(archive_file.view());
  const Archive archive = open_archive(source, ZIP_RDONLY, "its archive is missing or damaged");
  zip_stat_t member;
  require(zip_stat(archive.get(), name.c_str(), ZIP_FL_ENC_RAW, &member) == 0, "it is not in its archive");
  require(member.size <= static_cast<zip_uint64_t>(most_bytes), "it is above the limit of ", most_bytes, " bytes");
  return read_member(archive.get(), member.index, member.size, true);
}

std::string to_npz(const std::vector<std::pair<std::string, Tensor>>& arrays) {
  constexpr time_t kFixedTime = 946'728'000;  // Equal arrays give equal files.
  const auto check = [](bool succeeded) { require(succeeded, "cannot build a NumPy archive"); };
  const Source buffer = zip_source_of({});
  Archive archive = open_archive(buffer, ZIP_TRUNCATE);
  std::deque<std::string> contents;
  for (const auto& [name, tensor] : arrays) {
    const Source member = zip_source_of(contents.emplace_back(to_npy(tensor)));
    const zip_int64_t index = zip_file_add(archive.get(), (name + ".npy").c_str(), member.get(), ZIP_FL_ENC_GUESS);
    check(index >= 0);
    zip_source_keep(member.get());
    check(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
          zip_file_set_mtime(archive.get(), index, kFixedTime, 0) == 0);
  }
  zip_t* closing = archive.release();
  if (zip_close(closing) != 0) archive.reset(closing);
  zip_stat_t whole;
  check(archive == nullptr && zip_source_stat(buffer.get(), &whole) == 0 && zip_source_open(buffer.get()) == 0);
  std::string file(whole.size, '\0');
  check(zip_source_read(buffer.get(), file.data(), file.size()) == std::ssize(file));
  return file;
}

}  // namespace omf
