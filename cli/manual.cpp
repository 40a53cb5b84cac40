#include "cli/manual.h"

#include "cli/parser.h"
#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

std::string roff(const std::string& text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char letter : text) {
    if (letter == '-') {
      escaped += "\\-";
    } else if (letter == '`') {
      escaped += "\\(ga";
    } else {
      escaped += letter;
    }
  }
  return escaped;
}

}  // namespace

std::string man_page(const Commands& commands) {
  std::string page = cat(R"(.TH OMFORGE 1 "" "omforge )" OMFORGE_VERSION R"("
.SH NAME
omforge \- convert ONNX and TFLite models for edge devices
.SH SYNOPSIS
.B omforge
.I command
.RI [ arguments ]
.SH DESCRIPTION
)",
                         kPurpose, "\n.SH COMMANDS\n");
  for (const Command& command : commands) {
    if (command.is_hidden()) continue;
    page += cat(".SS ", roff(command.name), "\n", roff(command.help), ".\n.IP\nomforge ", roff(command.example), "\n");
    for (const Flag& flag : command.flags) {
      page += cat(".TP\n", flag.is_positional() ? "\\fI" : "\\fB", roff(flag.spelling), " \\fI", flag.value, "\\fR\n",
                  roff(flag.help), ".\n");
    }
  }
  return page + R"(.SH EXIT STATUS
0 done; 1 bad input or a failure; 2 bad usage; 3 a gate was missed; 4 a checksum, signature or decryption failed.
.SH SEE ALSO
The full manual, in share/doc/omforge.
)";
}

std::string bash_completion(const Commands& commands) {
  std::vector<std::string> names;
  std::string cases;
  for (const Command& command : commands) {
    if (command.is_hidden()) continue;
    names.push_back(command.name);
    std::string flags = "--help";
    for (const std::string& name : names_of(command.flags)) flags += " --" + name;
    cases += cat("    ", command.name, "\\ *\\ -*) words='", flags, "' ;;\n");
    for (const Flag& flag : command.flags) {
      if (flag.target.hints.empty()) continue;
      const std::string before = flag.is_positional() ? command.name : "--" + flag.name();
      cases += cat("    ", command.name, "\\ ", before, "\\ *) words='", join(flag.target.hints, " "), "' ;;\n");
    }
  }
  return cat(R"sh(_omforge() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} words=
  # Bash splits --flag=value into three words.
  [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}
  [[ $word == = ]] && word=
  case "${COMP_WORDS[1]} $before $word" in
)sh",
             cases, "  esac\n  ((COMP_CWORD == 1)) && words='", join(names, " "), R"sh( --help --version'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _omforge omforge
)sh");
}

}  // namespace omf
