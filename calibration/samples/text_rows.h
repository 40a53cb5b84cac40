#pragma once

#include <string>
#include <string_view>
#include <vector>

/// Lines and fields of the lists that people type, or save from a spreadsheet.
namespace omf {

/// What may stand between fields, besides spaces. Those that are less likely to be part of a field come first.
inline constexpr std::string_view kFieldSeparators = "\t;|,";

/// The lines of a text file without the white space around them. Blank ones are kept, so that positions give numbers.
std::vector<std::string> read_trimmed_lines(const std::string& path);

/// The fields of a line, each trimmed and without the quotes that CSV puts around one. Empty fields are kept. With a
/// space as `separator`, any run of spaces and tabs separates.
std::vector<std::string> split_fields(std::string_view line, char separator);

/// For a message: each item on an indented line of its own, up to a screenful.
std::string as_lines(const std::vector<std::string>& items);

}  // namespace omf
