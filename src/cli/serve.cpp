#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/serve_models.h"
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

Example example_for(Task task, bool chats) {
  switch (task) {
    case Task::embed: return json_example("embeddings", R"({"input": "Hello!"})");
    case Task::rerank:
      return json_example("rerank",
                          R"({"query": "What flies?", "documents": ["A river", "A bird"]})");
    case Task::transcribe: return {"audio/transcriptions", "-F file=@speech.mp3"};
    case Task::speak: return json_example("audio/speech -o hello.mp3", R"({"input": "Hello!"})");
    case Task::paint: return json_example("images/generations", R"({"prompt": "A red boat"})");
    case Task::generate: break;
  }
  if (!chats) return json_example("completions", R"({"prompt": "Once upon a time"})");
  return json_example("chat/completions",
                      R"({"messages": [{"role": "user", "content": "Hello!"}], "max_tokens": 64})");
}

// The example is for the first model, which a request gets if it names none.
void announce(const OpenModels& opened, const std::string& url, const ServeOptions& options) {
  std::string names;
  for (const auto& model : opened.catalog)
    names += (names.empty() ? "" : ", ") + model->names().front();
  const std::string ready = fmt::format("Serving {} at {}", names, url);
  if (options.logs_json) return log::info("{}", ready);
  const auto [path, data] = example_for(opened.catalog.front()->task(), opened.first_chats);
  const bool needs_key = !options.api.access.keys.empty();
  // The key itself stays out of the log.
  std::cout << fmt::format(
                   "{}\nTry it{}:\n"
                   "  curl {}/v1/{} {}{}",
                   ready, needs_key ? ", with your key in API_KEY" : "", url, path,
                   needs_key ? R"(-H "Authorization: Bearer $API_KEY" )" : "", data)
            << '\n'
            << std::flush;
}

// The server stops by itself well before this, unless it is already waiting for the failed engine.
constexpr auto kFailureExitLimit = std::chrono::seconds(5);

void give_up_device(http::Server& server, const std::string& reason) {
  log::error("exiting, since {}", reason);
  server.abort("a device or rank has failed, and the server is exiting");
  std::thread([] {
    std::this_thread::sleep_for(kFailureExitLimit);
    std::_Exit(EXIT_FAILURE);
  }).detach();
}

}  // namespace

void serve(const LoadOptions& load, const ServeOptions& options) {
  // Comes first, so that a port in use fails before a long load.
  http::Server server(options.http);
  std::atomic<bool> failed = false;
  LoadOptions watched = load;
  watched.engine.supervision.on_failure = [&](const std::string& reason) {
    if (!failed.exchange(true)) give_up_device(server, reason);
  };
  OpenModels opened = open_models(watched, options);
  server.stop_on_signals();
  announce(opened, server.url(), options);

  ApiOptions serving = options.api;
  if (server.on_loopback()) serving.access.loopback_name = options.http.host;
  serving.downloads_pictures = !load.picture_policy.hosts.empty();
  Api api(std::move(opened.catalog), std::move(serving));
  server.run(api);
  // A hung engine cannot be destroyed, and a load cannot be cut short. The log keeps nothing back.
  if (failed) std::_Exit(EXIT_FAILURE);
  if (std::ranges::any_of(api.models(), &ModelSlot::loading)) std::_Exit(EXIT_SUCCESS);
}

}  // namespace keel::cli
