#include "support/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "format/error.h"

namespace omf {
namespace {

/// By its number, since the C library of an older cluster lacks memfd_create().
int file_in_memory() {
  constexpr unsigned kCloseOnExec = 1;
  return static_cast<int>(::syscall(SYS_memfd_create, "omforge", kCloseOnExec));
}

std::string printed_to(const Descriptor& file) {
  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  return size > 0 ? std::string(read_file_part(file.get(), 0, size).view()) : "";
}

/// What the child does after fork(). It dies with its parent, even if that is killed.
[[noreturn]] void become(char* const* command, Process::Role role, pid_t parent, int out, int err) {
  constexpr int kCannotRun = 127;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(kCannotRun);
  ::dup2(out, STDOUT_FILENO);
  ::dup2(err, STDERR_FILENO);
  if (role == Process::Role::kJob) {
    sigset_t none;
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    ::dprintf(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC), "1000");
  }
  ::execvp(command[0], command);
  ::dprintf(STDERR_FILENO, "cannot run %s: %s\n", command[0], std::strerror(errno));
  ::_exit(kCannotRun);
}

}  // namespace

std::string own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

Signals::Signals() {
  sigemptyset(&stopping_);
  sigaddset(&stopping_, SIGINT);
  sigaddset(&stopping_, SIGTERM);
  struct sigaction on_hangup {};
  ::sigaction(SIGHUP, nullptr, &on_hangup);
  if (on_hangup.sa_handler != SIG_IGN) sigaddset(&stopping_, SIGHUP);  // nohup ignores it.
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, children end without a status.
  sigset_t held = stopping_;
  sigaddset(&held, SIGCHLD);
  ::sigprocmask(SIG_BLOCK, &held, &saved_);
}

Signals::~Signals() {
  stop_request();
  ::sigprocmask(SIG_SETMASK, &saved_, nullptr);
}

void Signals::sleep(std::chrono::milliseconds longest) {
  sigset_t awaited = stopping_;
  sigaddset(&awaited, SIGCHLD);
  const timespec limit{longest.count() / 1000, longest.count() % 1000 * 1'000'000};
  const int signal = ::sigtimedwait(&awaited, nullptr, &limit);
  if (signal > 0 && signal != SIGCHLD) received_ = signal;
}

int Signals::stop_request() {
  const timespec now{};
  while (true) {
    const int pending = ::sigtimedwait(&stopping_, nullptr, &now);
    if (pending <= 0) return received_;
    received_ = pending;
  }
}

Process::Process(std::vector<std::string> command, Role role) : out_(file_in_memory()), err_(file_in_memory()) {
  std::vector<char*> words(command.size() + 1);
  for (size_t index = 0; index < command.size(); ++index) words[index] = command[index].data();
  const pid_t parent = ::getpid();
  pid_ = out_.get() < 0 || err_.get() < 0 ? -1 : ::fork();
  if (pid_ < 0) fail("cannot start a process: ", std::strerror(errno));
  if (pid_ == 0) become(words.data(), role, parent, out_.get(), err_.get());
}

Process::~Process() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

std::optional<Process::Ending> Process::poll() { return reap(WNOHANG); }

Process::Ending Process::wait() { return reap(0).value(); }

std::optional<Process::Ending> Process::reap(int flags) {
  int status = 0;
  if (::waitpid(pid_, &status, flags) != pid_) return std::nullopt;
  pid_ = 0;
  return Ending{.status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                .out = printed_to(out_),
                .err = printed_to(err_)};
}

}  // namespace omf
