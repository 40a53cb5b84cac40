#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "format/file.h"

namespace omf {

/// The path of the running program.
std::string own_executable();

/// While it lives, the signals that ask a program to stop are noted and not obeyed, so that it can clean up.
class Signals {
 public:
  Signals();
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;
  ~Signals();

  /// Returns early when a child ends or a signal comes.
  void sleep(std::chrono::milliseconds longest);
  /// The signal that asked to stop, or 0.
  int stop_request();

 private:
  sigset_t stopping_{}, saved_{};
  int received_ = 0;
};

/// A child process. It does not outlive this object or its parent, and what it prints needs no disk.
class Process {
 public:
  struct Ending {
    int status = 0, signal = 0;
    std::string out, err;

    bool succeeded() const { return status == 0 && signal == 0; }
  };

  enum class Role : uint8_t {
    kJob,     ///< The first to go if memory runs out.
    kHelper,  ///< Inherits held-back signals, so that Ctrl-C does not cut it off halfway.
  };

  Process(std::vector<std::string> command, Role role);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// How it ended, if it has.
  std::optional<Ending> poll();
  Ending wait();

 private:
  std::optional<Ending> reap(int flags);

  Descriptor out_, err_;
  pid_t pid_ = 0;
};

}  // namespace omf
