#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace omf {

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
/// The parts between separators, each without the white space around it. Empty parts are left out.
std::vector<std::string> split(std::string_view text, char separator);
/// The lines as they are, empty ones too, whether they end in LF, CR LF or CR.
std::vector<std::string> split_lines(std::string_view text);
/// Without the characters of `around` at either end.
std::string trimmed(std::string_view text, std::string_view around = " \t\r\n");
/// Gives nothing unless the whole text is a decimal integer that fits.
std::optional<int64_t> parse_integer(std::string_view text);
/// Gives nothing unless the whole text is a finite number.
std::optional<double> parse_real(std::string_view text);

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
/// With '?' for each control character but the line break, and for each mark that changes the direction of writing, so
/// that text from a file can neither drive the terminal nor reorder what is shown around it.
std::string printable(std::string_view text);
/// The same, with '?' for line breaks too: for a name, which must not start a line of its own.
std::string printable_name(std::string_view name);

}  // namespace omf
