#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <future>
#include <semaphore>
#include <thread>
#include <vector>

#include "server/http.h"
#include "server/http_wire.h"
#include "server/task_queue.h"

namespace keel::http {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

TEST(Outbox, EventsThatGatherCostOneWakingAndOneChunk) {
  int wakings = 0;
  Outbox outbox({.keep_alive = true}, [&] { ++wakings; });
  outbox.begin_events();
  outbox.send_event("a");
  outbox.send_event("b");
  std::string bytes;
  EXPECT_EQ(outbox.take(bytes), Outbox::Next::more);
  EXPECT_THAT(bytes, EndsWith("\r\n\r\n12\r\ndata: a\n\ndata: b\n\n\r\n"));
  EXPECT_EQ(wakings, 1);

  bytes.clear();
  outbox.send(500, "{}");
  EXPECT_EQ(outbox.take(bytes), Outbox::Next::new_request);
  EXPECT_EQ(bytes, "a\r\ndata: {}\n\n\r\n0\r\n\r\n");
  EXPECT_EQ(wakings, 2);
}

TEST(Outbox, TellsOfAClientThatLeftBeforeAnyoneAsked) {
  Outbox outbox({}, [] {});
  outbox.abandon();
  bool told = false;
  outbox.on_abandoned([&] { told = true; });
  EXPECT_TRUE(told);
}

TEST(Outbox, TellsOnceWhenItsClientLagsAndOnceWhenItHasCaughtUp) {
  Outbox outbox({}, [] {});
  std::vector<bool> told;
  outbox.on_lagging([&](bool lagging) { told.push_back(lagging); });
  outbox.begin_events();
  const std::string half(Outbox::kLagBytes / 2, 'x');
  outbox.send_event(half);
  EXPECT_THAT(told, testing::IsEmpty());
  outbox.send_event(half);
  outbox.send_event(half);
  EXPECT_THAT(told, testing::ElementsAre(true));
  std::string bytes;
  outbox.take(bytes);
  outbox.send_event(half);
  EXPECT_THAT(told, testing::ElementsAre(true, false));
}

// Answers from another thread, as the routes do. /flood streams more than a socket holds, and
// /silent nothing.
class Echo final : public Handler {
 public:
  bool takes_form(const Request& head) const override { return head.path == "/form"; }
  void handle(Request request, std::shared_ptr<Responder> responder) override {
    worker_.post([this, request = std::move(request), responder] {
      if (takes_form(request))
        return responder->send_text(std::to_string(request.form.spool->size()));
      const bool streams = request.path == "/flood" || request.path == "/silent";
      if (!streams) return responder->send(200, request.path + request.body);
      responder->on_abandoned([this] { abandoned.release(); });
      responder->begin_events();
      if (request.path == "/flood") responder->send_event(std::string(16 * kMiB, 'x'));
    });
  }
  void reject(int status, const std::string& reason, Responder& responder) override {
    responder.send(status, reason);
  }

  std::binary_semaphore abandoned{0};

 private:
  TaskQueue worker_{1};
};

class Transport : public testing::Test {
 protected:
  void SetUp() override {
    const std::string url = server_.url();
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(std::stoi(url.substr(url.rfind(':') + 1))),
                              .sin_addr = {htonl(INADDR_LOOPBACK)}};
    ASSERT_EQ(connect(client_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }

  void TearDown() override {
    close(client_);
    server_.stop();
    serving_.get();
  }

  void send_bytes(std::string_view bytes) const {
    ASSERT_EQ(send(client_, bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  }

  std::string read_to_end() const {
    std::string all;
    std::array<char, 4096> block;
    for (ssize_t count = 0; (count = read(client_, block.data(), block.size())) > 0;) {
      all.append(block.data(), count);
    }
    return all;
  }

  Server server_{{.port = 0,
                  .idle_limit = std::chrono::seconds(2),
                  .body_limit = 60000,
                  .form_limit = 2 * kMiB}};
  Echo echo_;
  std::future<void> serving_ = std::async(std::launch::async, [this] { server_.run(echo_); });
  int client_ = socket(AF_INET, SOCK_STREAM, 0);
};

TEST_F(Transport, ARequestMayArriveAByteAtATime) {
  for (const char byte : std::string_view("POST /a%2Fb?c HTTP/1.1\r\nConnection: close\r\n"
                                          "Transfer-Encoding: chunked\r\n\r\n"
                                          "2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n")) {
    send_bytes({&byte, 1});
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  EXPECT_THAT(read_to_end(), EndsWith("\r\n\r\n/a/bhello"));
}

TEST_F(Transport, PipelinedRequestsPastTheReadAheadAreAnsweredInOrder) {
  const std::string body(50000, '.');
  auto replies = std::async(std::launch::async, [this] { return read_to_end(); });
  for (int i = 0; i < 8; ++i) {
    send_bytes(fmt::format("POST /{} HTTP/1.1\r\nContent-Length: 50000\r\n\r\n{}", i, body));
  }
  send_bytes("nonsense\r\n\r\n");
  const std::string all = replies.get();
  std::size_t at = 0;
  for (int i = 0; i < 8; ++i) at = all.find(fmt::format("/{}{}", i, body), at);
  ASSERT_NE(at, std::string::npos);
  EXPECT_THAT(all.substr(at), HasSubstr("HTTP/1.1 400"));
}

TEST_F(Transport, AFormHasALimitOfItsOwnEvenInChunks) {
  for (const std::size_t size : {kMiB, kMiB, 2 * kMiB}) {
    send_bytes(
        "POST /form HTTP/1.1\r\nContent-Type: multipart/form-data; boundary=b\r\n"
        "Transfer-Encoding: chunked\r\n\r\n");
    for (const std::string& chunk :
         {std::string("--b\r\nContent-Disposition: form-data; name=a; filename=a\r\n\r\n"),
          std::string(size, '.'), std::string("\r\n--b--"), std::string()}) {
      send_bytes(fmt::format("{:x}\r\n{}\r\n", chunk.size(), chunk));
    }
  }
  EXPECT_THAT(read_to_end(),
              testing::ContainsRegex("1048576HTTP/1.1 200.*1048576HTTP/1.1 413.*than 2.0 MiB"));
}

TEST_F(Transport, AClientThatStopsReadingIsGivenUp) {
  send_bytes("GET /flood HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(echo_.abandoned.try_acquire_for(std::chrono::seconds(60)));
}

TEST_F(Transport, AnAbortEndsOpenRepliesAndTheServer) {
  send_bytes("GET /silent HTTP/1.1\r\n\r\n");
  char first = 0;
  ASSERT_EQ(read(client_, &first, 1), 1);
  server_.abort("lost");
  send_bytes("GET /health HTTP/1.1\r\n\r\n");
  EXPECT_THAT(read_to_end(), testing::ContainsRegex("data: lost\n\n.*HTTP/1.1 503.*lost"));
  EXPECT_TRUE(echo_.abandoned.try_acquire_for(std::chrono::seconds(60)));
  EXPECT_EQ(serving_.wait_for(std::chrono::seconds(60)), std::future_status::ready);
}

}  // namespace
}  // namespace keel::http
