#include <netinet/in.h>
#include <omforge/offload.h>
#include <sys/socket.h>

#include <atomic>
#include <thread>

#include "network/fixture.h"

namespace omf::test {
namespace {

class OffloadFixture : protected ServerFixture {
 protected:
  void connect(uint64_t deadline_us = 30'000'000, uint64_t rest_us = 0) {
    const omf_offload_options how{
        sizeof(how), address.url.c_str(), address.certificate.c_str(), address.token.c_str(), deadline_us, 0, rest_us};
    omf_offload* made = nullptr;
    REQUIRE_OK(omf_offload_create(session.get(), &how, &made));
    offload.reset(made);
  }

  /// Adds a number, wherever that happens, and checks the sum.
  void add(float value) {
    REQUIRE_OK(omf_session_set_input(session.get(), 0, &value, sizeof(value)));
    REQUIRE_OK(omf_offload_run(offload.get(), 0, &result));
    sum += value;
    CHECK(output_of(session.get()) == std::string(reinterpret_cast<const char*>(&sum), sizeof(sum)));
  }

  void check_runs_here(const std::string& reason, int attempts) {
    add(1);
    CHECK(result.ran_remotely == 0);
    CHECK_CONTAINS(result.reason, reason);
    CHECK(result.attempts == attempts);
  }

  const SessionHandle session = session_of(load(folder / "sum.omf"));
  std::unique_ptr<omf_offload, void (*)(omf_offload*)> offload{nullptr, omf_offload_release};
  omf_offload_result result{sizeof(result)};
  float sum = 10;
};

TEST_CASE_METHOD(OffloadFixture, "A stream goes on here when the server dies, and there when it is back", "[network]") {
  protect();
  start();
  connect();
  add(1);
  add(2);
  CHECK((result.ran_remotely == 1 && result.attempts == 1 && *result.reason == '\0'));
  serving.listen.port = port();
  server.reset();
  check_runs_here("cannot connect", 3);
  start();
  add(4);
  CHECK(result.ran_remotely == 1);
}

TEST_CASE_METHOD(OffloadFixture, "A wrong token, certificate or model is not tried twice", "[network]") {
  protect();
  const char* reason = "";
  SECTION("token") {
    address.token = GENERATE("", "0123456789abcdeg");
    reason = "token is missing or wrong";
  }
  SECTION("certificate") {
    address.certificate = GENERATE(false, true) ? make_certificate("other") : "";
    reason = "certificate is not trusted";
  }
  SECTION("model") {
    Model other = running_sum();
    other.version = 2;
    folder.write("sum.omf", write_container(other, keys));
    reason = "no model";
  }
  start();
  connect();
  check_runs_here(reason, 1);
}

TEST_CASE_METHOD(OffloadFixture, "A certificate from a trusted authority must be for the server's address",
                 "[network]") {
  const bool is_for_it = GENERATE(true, false);
  const std::string authority = make_certificate("authority");
  protect(cat("-CA authority.crt -CAkey authority.key -addext subjectAltName=IP:127.0.0.", is_for_it ? 1 : 2));
  address.certificate = authority;
  start();
  connect();
  add(1);
  CHECK(result.ran_remotely == (is_for_it ? 1 : 0));
}

TEST_CASE_METHOD(OffloadFixture, "An answer that this model cannot have given is not used", "[network]") {
  using Lie = std::pair<const char*, void (*)(network::InferResponse&)>;
  const Lie lie =
      GENERATE(Lie{"another model", [](network::InferResponse& r) { r.digest = "0"; }},
               Lie{"another request", [](network::InferResponse& r) { r.id = "0"; }},
               Lie{"lacks 'out0'", [](network::InferResponse& r) { r.outputs.clear(); }},
               Lie{"not float32[1]",
                   [](network::InferResponse& r) {
                     r.outputs[0].tensor = Tensor::of_floats({2}, {0, 0});
                   }},
               Lie{"wrong size", [](network::InferResponse& r) { r.outputs[1].tensor = Tensor::of_floats({1}, {0}); }},
               Lie{"more than it can need", [](network::InferResponse& r) {
                     r.outputs[0].tensor = Tensor::zeros({DType::kUint8, {100'000}});
                   }});
  network::ModelRepository honest(serving);
  const network::HttpServer liar(serving.listen, [&](const network::HttpRequest& request) {
    network::InferResponse response = network::parse_response(honest.answer(request));
    lie.second(response);
    return to_message(response);
  });
  address.url = liar.url();
  connect();
  add(1);
  CHECK(result.ran_remotely == 0);
  CHECK_CONTAINS(result.reason, lie.first);
}

TEST_CASE_METHOD(OffloadFixture, "A busy server is asked again", "[network]") {
  network::ModelRepository honest(serving);
  std::atomic<int> requests{0};
  const network::HttpServer busy(serving.listen, [&](const network::HttpRequest& request) {
    if (++requests == 1) throw network::HttpError(network::kBusy, "not now");
    return honest.answer(request);
  });
  address.url = busy.url();
  connect();
  add(1);
  CHECK((result.ran_remotely == 1 && result.attempts == 2));
}

TEST_CASE_METHOD(OffloadFixture, "A server that hangs or trickles costs the deadline once, and is then left alone",
                 "[network]") {
  const Descriptor listening(::socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in local{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(local);
  REQUIRE(::bind(listening.get(), reinterpret_cast<sockaddr*>(&local), size) == 0);
  REQUIRE(::listen(listening.get(), 1) == 0);
  ::getsockname(listening.get(), reinterpret_cast<sockaddr*>(&local), &size);
  const std::string scheme = GENERATE("http", "https");
  address.url = cat(scheme, "://127.0.0.1:", ntohs(local.sin_port));
  if (scheme == "https") address.certificate = make_certificate("phone");

  // Over TLS it says nothing at all.
  std::thread trickling([&] {
    if (scheme == "https") return;
    const Descriptor accepted(::accept(listening.get(), nullptr, nullptr));
    while (::send(accepted.get(), "H", 1, MSG_NOSIGNAL) == 1) std::this_thread::sleep_for(10ms);
  });
  connect(300'000, 60'000'000);
  check_runs_here("the time ran out", 1);
  check_runs_here("the time ran out", 0);
  trickling.join();
}

TEST_CASE_METHOD(OffloadFixture, "An address that would send data in the clear is refused before any is sent",
                 "[network]") {
  CHECK_REFUSED(network::HttpClient({"http://192.0.2.1:8000"}), "write https://");
  CHECK_REFUSED(network::HttpClient({"phone:8000"}), "https://HOST:PORT");
  CHECK_REFUSED(network::HttpClient({"https://127.0.0.1:8000", "junk"}), "PEM");
  CHECK_REFUSED(network::HttpClient({"https://127.0.0.1:8000", "", "a\r\nb"}), "printable");
}

}  // namespace
}  // namespace omf::test
