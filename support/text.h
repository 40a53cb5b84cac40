#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace omf {

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
/// The words as one line that a POSIX shell splits into the same words.
std::string shell_command(std::vector<std::string> words);
std::string lowercase(std::string_view text);

/// "; did you mean 'X'?" with the known word that is nearest to a mistyped one, or nothing if none is near.
std::string suggestion(std::string_view word, const std::vector<std::string>& known, std::string_view prefix = "");

/// Whether `text` is the pattern or matches it as a shell glob, in which * also matches slashes.
bool matches_glob(const std::string& pattern, const std::string& text);

/// A text file's content as UTF-8, from UTF-8 with or without a byte order mark, or UTF-16 with one.
std::string read_text_file(const std::string& path);

/// "3.51 MB"
std::string readable_bytes(int64_t bytes);
/// With control characters replaced, so that a name cannot drive the terminal.
std::string printable(std::string text);

}  // namespace omf
