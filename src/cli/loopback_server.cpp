#include "cli/loopback_server.h"

#include <future>

#include "server/api.h"

namespace keel::cli {

void with_loopback_server(LocalModel& model, FunctionRef<void(const std::string& url)> use) {
  http::Server server({.port = 0});
  model.served().logs_requests = false;
  Api api(model.served(), {});
  auto serving = std::async(std::launch::async, [&] { server.run(api); });
  try {
    use(server.url());
  } catch (...) {
    server.stop();
    throw;
  }
  server.stop();
  serving.get();
}

}  // namespace keel::cli
