#include <iostream>

#include "cli/commands.h"
#include "cli/local_model.h"
#include "server/api.h"

namespace keel::cli {
namespace {

void announce(const ServedModel& model, const std::string& url, bool needs_key) {
  const bool chats = model.chat_template != nullptr;
  const std::string_view body =
      chats ? R"({"messages": [{"role": "user", "content": "Hello!"}], "max_tokens": 64})"
            : R"({"prompt": "Once upon a time"})";
  // The key itself stays out of the log.
  std::cout << fmt::format(
                   "Serving {} at {}\nTry it{}:\n"
                   "  curl {}/v1/{}completions -H 'Content-Type: application/json' {}-d '{}'",
                   model.names.front(), url, needs_key ? ", with your key in API_KEY" : "", url,
                   chats ? "chat/" : "", needs_key ? R"(-H "Authorization: Bearer $API_KEY" )" : "",
                   body)
            << '\n'
            << std::flush;
}

}  // namespace

void serve(const LoadOptions& load, const ServeOptions& options) {
  // Comes first, so that a port in use fails before a long load.
  http::Server server(options.http);
  LocalModel model(load);
  model.served().logs_requests = options.logs_requests;
  Api api(model.served(), options.api_keys);
  server.stop_on_signals();
  announce(model.served(), server.url(), !options.api_keys.empty());
  server.run(api);
}

}  // namespace keel::cli
