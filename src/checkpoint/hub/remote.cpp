#include "checkpoint/hub/remote.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "checkpoint/hub/selection.h"
#include "checkpoint/hub/settings.h"

namespace keel::hub {
namespace {

using Failure = HttpResponse::Failure;
using Seconds = std::chrono::duration<double>;

constexpr int kRetries = 5;  // In a row, with no new byte between them.
constexpr Seconds kFirstPause{0.25};
constexpr Seconds kLongestPause{600};
constexpr std::size_t kLargestPage = 64 * kMiB;
constexpr int kMostPages = 1000;

struct NotFound : Error {
  using Error::Error;
};

std::string escape_path(std::string_view path) {
  std::string escaped;
  for (const char byte : path) {
    const bool plain =
        std::isalnum(byte & 0xFF) || std::string_view("/-._~").find(byte) != path.npos;
    escaped += plain ? std::string(1, byte) : fmt::format("%{:02X}", byte & 0xFF);
  }
  return escaped;
}

std::string describe(const HttpResponse& response) {
  return response.failure != Failure::none ? response.reason
                                           : fmt::format("HTTP {}", response.status);
}

// The hub says when its rate limit resets in a header such as: RateLimit: "api";r=0;t=55
Seconds pause_asked_for(const HttpResponse& response) {
  std::string seconds = response.header("retry-after");
  const std::string limit = response.header("ratelimit");
  const std::size_t reset = limit.find("t=");
  if (seconds.empty() && response.status == 429 && reset != std::string::npos) {
    seconds = limit.substr(reset + 2);
  }
  return Seconds(std::strtol(seconds.c_str(), nullptr, 10));
}

// From a header such as: Link: <url>; rel="next"
std::string next_link(const std::string& links) {
  const std::size_t relation = links.find("rel=\"next\"");
  const std::size_t open = links.rfind('<', relation);
  if (relation == std::string::npos || open == std::string::npos) return "";
  return links.substr(open + 1, links.find('>', open) - open - 1);
}

}  // namespace

RemoteRepo::RemoteRepo(std::unique_ptr<HttpClient> http, std::string model)
    : http_(std::move(http)),
      model_(std::move(model)),
      endpoint_(endpoint()),
      token_(access_token()) {}

RemoteRepo::Revision RemoteRepo::list_main() {
  const std::string named =
      parse_commit(get_page(fmt::format("{}/api/models/{}/revision/main", endpoint_, model_)).body);
  try {
    return list(named);
  } catch (const NotFound&) {
    // A mirror may name one commit, and hold the files of another.
    const std::string held = commit_of_files();
    if (!is_hash(held) || held == named) throw;
    return list(held);
  }
}

// Empty if the server does not say.
std::string RemoteRepo::commit_of_files() {
  HttpRequest request =
      request_for(fmt::format("{}/{}/resolve/main/{}", endpoint_, model_, kConfig), 0);
  request.headers_only = true;
  return http_->get(request, [](std::uint64_t, std::string_view) {}).header("x-repo-commit");
}

RemoteRepo::Revision RemoteRepo::list(const std::string& commit) {
  Listing listing;
  std::string url =
      fmt::format("{}/api/models/{}/tree/{}?recursive=true", endpoint_, model_, commit);
  for (int pages = 0; !url.empty(); ++pages) {
    require(pages < kMostPages, "the hub's list of files does not end");
    Page page = get_page(url);
    parse_tree_page(page.body, listing);
    url = std::move(page.next_url);
  }
  return {commit, std::move(listing)};
}

void RemoteRepo::download(const std::string& commit, const std::string& name, std::uint64_t from,
                          std::uint64_t size, BodySink sink) {
  const std::string url =
      fmt::format("{}/{}/resolve/{}/{}", endpoint_, model_, commit, escape_path(name));
  const auto take_new = [&](std::uint64_t offset, std::string_view bytes) {
    require(offset <= from, "the server sent the wrong part of {}", name);
    require(offset + bytes.size() <= size, "{} is larger than the {} bytes that the hub lists",
            name, size);
    if (offset + bytes.size() <= from) return;
    sink(from, bytes.substr(from - offset));
    from = offset + bytes.size();
  };
  persist(name, [&] {
    const std::uint64_t before = from;
    HttpResponse response = http_->get(request_for(url, from), take_new);
    if (from == size) {
      response = {.status = 200};
    } else if (response.failure == Failure::none && response.status / 100 == 2) {
      response.failure = Failure::interrupted;
      response.reason = fmt::format("it ended after {} of {} bytes", from, size);
    }
    return Attempt{response, from > before};
  });
}

HttpRequest RemoteRepo::request_for(std::string url, std::uint64_t from) const {
  const bool on_hub = url.starts_with(endpoint_ + '/');
  return {std::move(url), on_hub ? token_ : std::nullopt, from};
}

HttpResponse RemoteRepo::persist(std::string_view what, FunctionRef<Attempt()> attempt) {
  for (int failures = 0;; ++failures) {
    auto [response, progressed] = attempt();
    if (response.failure == Failure::none && response.status / 100 == 2) {
      reached_ = true;
      return response;
    }
    if (progressed) failures = 0;
    // A hub that never answered is down or mistyped, and the user wants to know at once.
    const bool may_pass =
        response.failure == Failure::none
            ? response.status == 408 || response.status == 429 || response.status >= 500
            : response.failure == Failure::interrupted ||
                  (response.failure == Failure::unreachable && reached_);
    const Seconds pause = std::max(kFirstPause * (1 << failures), pause_asked_for(response));
    if (!may_pass || failures == kRetries || pause > kLongestPause) explain(what, response);
    log::warning("{}: {}; trying again in {} s", what, describe(response), pause.count());
    std::this_thread::sleep_for(pause);
  }
}

RemoteRepo::Page RemoteRepo::get_page(const std::string& url) {
  std::string body;
  const HttpResponse response = persist("the list of files", [&] {
    body.clear();
    return Attempt{http_->get(request_for(url, 0), [&](std::uint64_t, std::string_view bytes) {
      require(body.size() < kLargestPage, "the hub's list of files is too large");
      body += bytes;
    })};
  });
  return {std::move(body), next_link(response.header("link"))};
}

void RemoteRepo::explain(std::string_view what, const HttpResponse& response) const {
  require(response.failure != Failure::unreachable, "cannot reach {}: {}", endpoint_,
          response.reason);
  const char* access = token_ ? "check that HF_TOKEN gives access" : "set HF_TOKEN";
  require(response.header("x-error-code") != "GatedRepo",
          "it is gated; accept its terms at {}/{} and {}", endpoint_, model_, access);
  // The hub answers 401 alike for a private model and for one that does not exist.
  const bool denied = response.status == 401 || response.status == 403 || response.status == 404;
  require(reached_ || !denied,
          "it is neither a local path nor a model on {} (HTTP {}); if it is private, {}", endpoint_,
          response.status, access);
  require(response.status != 429, "{} limits the rate of requests (HTTP 429); try later{}",
          endpoint_, token_ ? "" : ", or set HF_TOKEN");
  const std::string message = fmt::format("cannot download {}: {}", what, describe(response));
  if (response.status == 404) throw NotFound(message);
  throw Error(message);
}

}  // namespace keel::hub
