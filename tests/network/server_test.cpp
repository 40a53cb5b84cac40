#include <thread>

#include "network/fixture.h"

namespace omf::test {
namespace {

/// Talks to the server in bytes, as a client that does not keep the rules would.
class RawClientFixture : protected ServerFixture {
 protected:
  std::unique_ptr<network::Connection> connect() const {
    return network::Connection::to("127.0.0.1", port(), Clock::now() + 30s);
  }

  /// All that comes until the server closes the connection.
  static std::string read_all(network::Connection& connection) {
    std::string text;
    failure_of([&] {
      for (std::string_view part; !(part = connection.peek()).empty(); connection.consume(part.size())) text += part;
    });
    return text;
  }

  std::string send(const std::string& line, const std::string& headers = "", const std::string& body = "") const {
    const auto connection = connect();
    failure_of([&] { connection->write(cat(line, " HTTP/1.1\r\nConnection: close\r\n", headers, "\r\n", body)); });
    return read_all(*connection);
  }

  std::string post(const std::string& body, const std::string& headers = "") const {
    return send("POST /v2/models/sum/infer", cat(headers, "Content-Length: ", body.size(), "\r\n"), body);
  }

  std::string gzipped(const std::string& text) const {
    folder.write("body", text);
    shell("gzip -f body");
    return content_of(folder / "body.gz");
  }

  static std::string with_input(const std::string& fields) {
    return cat(R"({"inputs":[{"name":"in0",)", fields, "}]}");
  }
  const std::string good = with_input(R"("datatype":"FP32","shape":[1],"data":[5])");
};

TEST_CASE_METHOD(RawClientFixture, "The server speaks the protocol's JSON", "[network]") {
  start();
  CHECK_CONTAINS(send("GET /v2"), "binary_tensor_data");
  CHECK_CONTAINS(send("GET /v2/health/ready"), "200 OK");
  CHECK_CONTAINS(send("GET /v2/models/sum/versions/0"), R"("inputs":[{"datatype":"FP32","name":"in0","shape":[1]}])");
  CHECK_CONTAINS(send("GET /v2/models/sum/versions/3"), "404");
  CHECK_CONTAINS(send("GET /v2/models/other/ready"), "only 'sum'");
  CHECK_CONTAINS(post(good), R"({"data":[15.0],"datatype":"FP32","name":"out0","shape":[1]})");
  CHECK_CONTAINS(post(good), "[15.0]");  // It keeps no state.
  CHECK_CONTAINS(send("POST /v2/models/sum/infer", "Transfer-Encoding: chunked\r\n",
                      cat("1\r\n{\r\n", to_hex(std::string(1, static_cast<char>(good.size() - 1))), "\r\n",
                          good.substr(1), "\r\n0\r\n\r\n")),
                 "[15.0]");
  CHECK_CONTAINS(post(good, "Origin: http://example.com\r\n"), "403");
}

TEST_CASE_METHOD(RawClientFixture, "A wrong request is told its fault", "[network]") {
  start();
  CHECK_CONTAINS(post("{"), "does not follow the protocol");
  CHECK_CONTAINS(post(std::string(60'000, '[')), "400");
  CHECK_CONTAINS(post(R"({"inputs":[]})"), "'in0' is missing");
  CHECK_CONTAINS(post(with_input(R"("datatype":"FP64","shape":[1],"data":[5])")), "datatype FP64");
  CHECK_CONTAINS(post(with_input(R"("datatype":"FP32","shape":[2],"data":[5,6])")), "must be float32[1]");
  CHECK_CONTAINS(post(with_input(R"("datatype":"FP32","shape":[1],"data":[[5]])")), "nested");
  CHECK_CONTAINS(post(with_input(R"("datatype":"FP32","shape":[100000000],"data":[5])")), "has 1 values");
  CHECK_CONTAINS(post(with_input(R"("datatype":"FP32","shape":[-1],"data":[5])")), "400");
  CHECK_CONTAINS(post(with_input(R"("datatype":"UINT8","shape":[1],"data":[256])")), "does not fit UINT8");
  const std::string binary = with_input(R"("datatype":"FP32","shape":[1],"parameters":{"binary_data_size":4})");
  const std::string header = cat("Inference-Header-Content-Length: ", binary.size(), "\r\n");
  CHECK_CONTAINS(post(binary + "abc", header), "ends before");
  CHECK_CONTAINS(post(binary + "abcde", header), "belong to no tensor");
  CHECK_CONTAINS(post("{}", header), "more than the body has");
  CHECK_CONTAINS(post(good, "Content-Type: multipart/form-data; boundary=x\r\n"), "not as a form");
  check_serves();
}

TEST_CASE_METHOD(RawClientFixture, "A body above the limit is refused, however it is sent", "[network]") {
  serving.listen.most_body_bytes = 10'000;
  start();
  const std::string large(10'001, ' ');
  CHECK_CONTAINS(post(large), "413");
  CHECK_CONTAINS(send("POST /v2/models/sum/infer", "Content-Length: 99999999999\r\n"), "413");
  std::string chunks;
  for (int chunk = 0; chunk < 50; ++chunk) chunks += cat("100\r\n", large.substr(0, 256), "\r\n");
  for (const char* line : {"POST /v2/models/sum/infer", "POST /nowhere", "PUT /v2/models/sum"})
    CHECK_CONTAINS(send(line, "Transfer-Encoding: chunked\r\n", chunks), "413");
  CHECK_CONTAINS(send("PATCH /v2", "Transfer-Encoding: chunked\r\n", chunks), "only POST and PUT");
  CHECK_CONTAINS(send("POST /v2/models/sum/infer", "Transfer-Encoding: chunked\r\n", std::string(30'000, '1')), "413");

  // A cpp-httplib without zlib takes no compressed body at all.
  const bool decompresses = post(gzipped(good), "Content-Encoding: gzip\r\n").find("[15.0]") != std::string::npos;
  CHECK_CONTAINS(post(gzipped(std::string(5'000'000, ' ')), "Content-Encoding: gzip\r\n"),
                 decompresses ? "413" : "400");
  std::string headers;
  for (int line = 0; line < 1000; ++line) headers += cat("X-", line, ": y\r\n");
  CHECK(send("GET /v2", headers).find("200 OK") == std::string::npos);
  check_serves();
}

TEST_CASE_METHOD(RawClientFixture, "A client that trickles is cut off", "[network]") {
  serving.listen.time_limit = 500ms;
  start();
  const auto connection = connect();
  connection->write(
      GENERATE(as<std::string>(), "GET /v2 HTTP/1.1\r\nX: ", "POST /v2 HTTP/1.1\r\nContent-Length: 9999\r\n\r\n"));
  int sent = 0;
  while (sent < 1000 && failure_of([&] { connection->write("x"); }).empty()) {
    std::this_thread::sleep_for(20ms);
    ++sent;
  }
  CHECK(sent < 1000);
  check_serves();
}

TEST_CASE_METHOD(RawClientFixture, "Connections beyond the limit are closed, and do not queue", "[network]") {
  start();
  std::vector<std::unique_ptr<network::Connection>> idle;
  while (idle.size() < serving.listen.most_connections) {
    idle.emplace_back(connect())->write("GET /v2 HTTP/1.1\r\n\r\n");
    REQUIRE(!idle.back()->peek().empty());
  }
  CHECK(send("GET /v2").empty());
  idle.clear();
  for (int attempt = 0; attempt < 1000 && send("GET /v2").empty(); ++attempt) std::this_thread::sleep_for(10ms);
  check_serves();
}

TEST_CASE_METHOD(ServerFixture, "Beyond loopback, TLS and a token are demanded before anything listens", "[network]") {
  serving.listen.host = "0.0.0.0";
  CHECK_REFUSED(start(), "give --tls-cert");
  serving.listen.token = "0123456789abcdef";
  CHECK_REFUSED(start(), "give --tls-cert");
  protect();
  serving.listen.token = "";
  CHECK_REFUSED(start(), "--token-file");
  serving.listen.token = "short";
  CHECK_REFUSED(start(), "at least 16");

  serving.listen.host = "127.0.0.1";
  serving.listen.token = address.token;
  start();
  check_serves();
  serving.listen.port = port();
  CHECK_REFUSED(const network::InferenceServer second(serving), "it is taken");
  serving.listen.certificate = make_certificate("other");
  CHECK_REFUSED(const network::InferenceServer second(serving), "cannot be used together");
}

TEST_CASE_METHOD(ServerFixture, "A container is taken only if that is switched on and its signature verifies",
                 "[network]") {
  const auto upload = [&](const std::string& file) {
    network::InferenceClient(address, digest).upload("new", file, Clock::now() + 30s);
  };
  start();
  CHECK_REFUSED(upload(container), "--accept-uploads");
  serving.containers.clear();
  serving.accepts_uploads = true;
  start();
  CHECK_REFUSED(upload(write_container(running_sum())), "not signed");
  CHECK_REFUSED(upload(write_container(running_sum(), {crypto::SigningKey{}})), "not by the trusted key");
  CHECK_REFUSED(check_serves(), "no model");
  upload(container);
  check_serves();
  serving.keys.verify.reset();
  CHECK_REFUSED(start(), "needs --verify-key");
}

TEST_CASE_METHOD(ServerFixture, "Clients at once each get their own answer", "[network]") {
  serving.workers = 2;
  start();
  std::array<int, 4> right{};
  std::vector<std::thread> clients;
  for (size_t number = 0; number < right.size(); ++number) {
    clients.emplace_back([&, number] {
      network::InferenceClient client(address, digest);
      for (int step = 0; step < 50; ++step) {
        const auto value = static_cast<float>(100 * number + step);
        const auto response = client.infer({{{"in0", Tensor::of_floats({1}, {value})}}}, 100, Clock::now() + 60s);
        if (response.outputs.at(0).tensor.to_floats().at(0) == value + 10) ++right[number];
      }
    });
  }
  for (std::thread& client : clients) client.join();
  CHECK(right == std::array{50, 50, 50, 50});
}

}  // namespace
}  // namespace omf::test
