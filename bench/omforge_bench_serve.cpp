// `omforge-bench serve`: what `omforge serve` does, for a board that has only the runtime.

#include <getopt.h>

#include <charconv>
#include <cstdio>

#include "runtime-lite/network/inference_server.h"

namespace omf {
namespace {

constexpr const char* kServeUsage =
    "Usage: omforge-bench serve [FLAGS] MODEL.omf...\n"
    "Serves containers as `omforge serve` does, with these of its flags:\n"
    "  --host ADDRESS  --port N  --tls-cert FILE  --tls-key FILE  --token-file FILE  --verify-key FILE\n"
    "  --decrypt-key FILE  --accept-uploads  --backend NAME  --threads N  --workers N  --max-body BYTES\n";

std::string text_of_file(const std::string& path) { return std::string(read_file(path).view()); }

int number_of(const std::string& flag, const std::string& text, int least, int most) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end != '\0' || number < least || number > most)
    fail_as(ErrorKind::kUsage, "--", flag, " needs a number from ", least, " to ", most, ", not '", text, "'");
  return number;
}

void set_flag(const std::string& flag, const std::string& value, network::ServeOptions& options) {
  constexpr int kMostThreads = 1024;
  if (flag == "host") options.listen.host = value;
  if (flag == "port") options.listen.port = number_of(flag, value, 0, UINT16_MAX);
  if (flag == "tls-cert") options.listen.certificate = text_of_file(value);
  if (flag == "tls-key") options.listen.private_key = text_of_file(value);
  if (flag == "token-file") options.listen.token = network::read_token(value);
  if (flag == "verify-key") options.keys.verify = parse_trusted_keys(text_of_file(value));
  if (flag == "decrypt-key") options.keys.decrypt = parse_encryption_key(text_of_file(value));
  if (flag == "accept-uploads") options.accepts_uploads = true;
  if (flag == "backend") options.run.backend = value;
  if (flag == "threads") options.run.threads = number_of(flag, value, 1, kMostThreads);
  if (flag == "workers") options.workers = number_of(flag, value, 1, kMostThreads);
  if (flag == "max-body") options.listen.most_body_bytes = number_of(flag, value, 1, INT32_MAX / 8);
}

network::ServeOptions parse_serve_flags(int argc, char** argv) {
  std::vector<option> flags{{"accept-uploads", no_argument, nullptr, 0}};
  for (const char* name : {"host", "port", "tls-cert", "tls-key", "token-file", "verify-key", "decrypt-key", "backend",
                           "threads", "workers", "max-body"})
    flags.push_back({name, required_argument, nullptr, 0});
  flags.push_back({});

  network::ServeOptions options;
  options.listen.token = network::read_token("");
  for (int found = 0, index = 0; (found = ::getopt_long(argc, argv, "", flags.data(), &index)) != -1;) {
    if (found != 0) fail_as(ErrorKind::kUsage, kServeUsage);
    set_flag(flags[index].name, optarg != nullptr ? optarg : "", options);
  }
  options.containers.assign(argv + optind, argv + argc);
  return options;
}

}  // namespace
}  // namespace omf

extern "C" int omforge_bench_serve(int argc, char** argv) {
  constexpr int kUsageStatus = 2;
  try {
    omf::network::serve_until_interrupted(omf::parse_serve_flags(argc, argv), [](const std::string& url) {
      std::printf("Serving at %s\n", url.c_str());
      std::fflush(stdout);
    });
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "omforge-bench: %s\n", error.what());
    const auto* refusal = dynamic_cast<const omf::Error*>(&error);
    return refusal != nullptr && refusal->kind() == omf::ErrorKind::kUsage ? kUsageStatus : EXIT_FAILURE;
  }
}
