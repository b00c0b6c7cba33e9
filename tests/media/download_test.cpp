#include "media/download.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"

namespace keel::media {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// The system accepts connections to a port that listens, and nobody answers them.
TEST(Downloader, GivesUpOnASilentServer) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ASSERT_EQ(bind(listener, reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size), 0);
  ASSERT_EQ(listen(listener, 1), 0);
  setenv("no_proxy", "*", 1);

  const std::string hosts[] = {"127.0.0.1"};
  Downloader downloader(hosts, [] { return false; }, {.time = std::chrono::milliseconds(50)});
  const std::string url = fmt::format("http://127.0.0.1:{}/", ntohs(address.sin_port));
  EXPECT_THAT([&] { downloader.get(url); }, ThrowsMessage<Error>(HasSubstr("may take 0.05 s")));
  close(listener);
}

}  // namespace
}  // namespace keel::media
