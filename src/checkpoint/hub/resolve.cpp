#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/hub.h"
#include "checkpoint/hub/fetch.h"
#include "checkpoint/hub/settings.h"

namespace keel {
namespace {

namespace fs = std::filesystem;

bool is_repo_word(std::string_view word) {
  const auto is_letter = [](unsigned char byte) { return std::isalnum(byte) || byte == '_'; };
  const auto is_allowed = [&](char byte) { return is_letter(byte) || byte == '-' || byte == '.'; };
  return !word.empty() && word.size() <= 96 && is_letter(word.front()) && is_letter(word.back()) &&
         std::ranges::all_of(word, is_allowed) && word.find("--") == std::string_view::npos &&
         word.find("..") == std::string_view::npos;
}

// "owner/name", or a bare name from before the hub had owners, and perhaps ":tag".
struct HubId {
  explicit HubId(const std::string& text)
      : model(text.substr(0, text.find(':'))),
        tag(model == text ? "" : text.substr(model.size() + 1)) {}

  std::string model;
  std::string tag;
};

bool is_hub_id(const std::string& text) {
  if (text.ends_with(".gguf") || text.ends_with(".safetensors") || text.ends_with(".onnx"))
    return false;
  const auto [model, tag] = HubId(text);
  const std::size_t slash = model.find('/');
  return is_repo_word(model.substr(0, slash)) && is_repo_word(model.substr(slash + 1)) &&
         (model == text || is_repo_word(tag));
}

fs::path download(const HubId& id, const hub::RepoCache& cache,
                  const std::optional<hub::Cached>& cached, HubFiles files) {
  const std::string lack =
      cached ? fmt::format("the cache lacks {}", *cached->missing)
             : fmt::format("it is neither a local path nor in {}", hub::cache_folder().string());
  require(!hub::is_offline(), "{}, and HF_HUB_OFFLINE is set", lack);
  auto http = hub::make_http_client(hub::stall_limit());
  require(http != nullptr, "{}, and this build cannot download (KEEL_HUB is off)", lack);
  hub::RemoteRepo remote(std::move(http), id.model);
  return hub::fetch(remote, cache, files, id.tag);
}

fs::path resolve_hub_id(const std::string& model, HubFiles files) {
  const HubId id(model);
  const hub::RepoCache cache(hub::cache_folder(), id.model);
  const std::optional<hub::Cached> cached = cache.look_up(files, id.tag);
  if (cached && !cached->missing) return cached->path;
  try {
    return download(id, cache, cached, files);
  } catch (const std::runtime_error& error) {
    if (!cached || !cached->usable) throw;
    log::warning("using {} without {}: {}", model, *cached->missing, error.what());
    return cached->path;
  }
}

}  // namespace

std::string resolve_model(const std::string& model, HubFiles files) {
  std::error_code why;
  if (fs::exists(fs::status(model, why))) return model;
  require(is_hub_id(model), "cannot open {}: {}", model, why.message());
  try {
    return resolve_hub_id(model, files);
  } catch (const fs::filesystem_error& error) {
    fail("cannot get {}: {}: {}", model, error.path1().string(), error.code().message());
  } catch (const Error& error) {
    fail("cannot get {}: {}", model, error.what());
  }
}

}  // namespace keel
