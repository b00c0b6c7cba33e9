#include <iostream>

#include "cli/commands.h"
#include "cli/local_model.h"
#include "server/api.h"

namespace keel::cli {
namespace {

struct Example {
  std::string_view path;
  std::string data;  // curl's arguments
};

Example json_example(std::string_view path, std::string_view body) {
  return {path, fmt::format("-H 'Content-Type: application/json' -d '{}'", body)};
}

Example example_for(const ServedModel& model) {
  switch (model.task) {
    case Task::embed: return json_example("embeddings", R"({"input": "Hello!"})");
    case Task::rerank:
      return json_example("rerank",
                          R"({"query": "What flies?", "documents": ["A river", "A bird"]})");
    case Task::transcribe: return {"audio/transcriptions", "-F file=@speech.mp3"};
    case Task::generate: break;
  }
  if (!model.chat_template) return json_example("completions", R"({"prompt": "Once upon a time"})");
  return json_example("chat/completions",
                      R"({"messages": [{"role": "user", "content": "Hello!"}], "max_tokens": 64})");
}

void announce(const ServedModel& model, const std::string& url, bool needs_key) {
  const auto [path, data] = example_for(model);
  // The key itself stays out of the log.
  std::cout << fmt::format(
                   "Serving {} at {}\nTry it{}:\n"
                   "  curl {}/v1/{} {}{}",
                   model.names.front(), url, needs_key ? ", with your key in API_KEY" : "", url,
                   path, needs_key ? R"(-H "Authorization: Bearer $API_KEY" )" : "", data)
            << '\n'
            << std::flush;
}

}  // namespace

void serve(const LoadOptions& load, const ServeOptions& options) {
  // Comes first, so that a port in use fails before a long load.
  http::Server server(options.http);
  LocalModel model(load, std::nullopt);
  model.served().logs_requests = options.logs_requests;
  Api api(model.served(), options.api_keys);
  server.stop_on_signals();
  announce(model.served(), server.url(), !options.api_keys.empty());
  server.run(api);
}

}  // namespace keel::cli
