#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// The forms in which a report is written.
namespace omf {

struct Program;
struct Report;

enum class ReportForm : uint8_t { kJson, kMarkdown, kHtml };

/// The form that a file's extension asks for. Throws a usage error if it names none.
ReportForm report_form(const std::string& path);
void write_reports(const Report& report, const std::vector<std::string>& paths);

/// One screen for a terminal.
std::string to_summary(const Report& report);
std::string to_json(const Report& report);
/// Short enough for a comment on a pull request.
std::string to_markdown(const Report& report);
/// One file that needs no network.
std::string to_html(const Report& report);

/// What that page is drawn from: the JSON report, and any thumbnails.
std::string to_page_data(const Report& report);
std::string html_of(std::string_view page_data);
/// A JSON report, or a page's data, as it would be for a container at another path.
std::string with_container_path(std::string_view json, const std::string& path);

/// A program's partitions, for Graphviz.
std::string to_dot(const Program& program);

/// A Markdown code span, inside which markup, links and mentions are only text.
std::string markdown_code(const std::string& name);
/// With U+FFFD for each byte that is not UTF-8.
std::string as_valid_utf8(const std::string& text);

}  // namespace omf
