#include "converter/report/forms.h"

#include <filesystem>

#include "format/error.h"
#include "format/file.h"
#include "support/file_guard.h"
#include "support/text.h"

namespace omf {
namespace {

std::string render(const Report& report, ReportForm form) {
  switch (form) {
    case ReportForm::kJson:
      return to_json(report);
    case ReportForm::kMarkdown:
      return to_markdown(report);
    case ReportForm::kHtml:
      return to_html(report);
  }
  internal_error("unknown form of report");
}

}  // namespace

ReportForm report_form(const std::string& path) {
  const std::string extension = lowercase(std::filesystem::path(path).extension().string());
  if (extension == ".json") return ReportForm::kJson;
  if (extension == ".md") return ReportForm::kMarkdown;
  if (extension == ".html" || extension == ".htm") return ReportForm::kHtml;
  fail_as(ErrorKind::kUsage, "--report ", path, " must end in .json, .html or .md");
}

void write_reports(const Report& report, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) write_file(path, render(report, report_form(path)));
}

}  // namespace omf
