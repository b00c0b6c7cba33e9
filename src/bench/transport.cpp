#include "bench/transport.h"

#include "base/error.h"

#ifdef KEEL_HUB

#include <curl/curl.h>

#include <chrono>
#include <list>
#include <memory>

#include "base/units.h"

namespace keel::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Multi = std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)>;
using Headers = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

// Ends a stream from a server that ignores max_tokens.
constexpr std::size_t kLongestReply = 256 * kMiB;

Headers make_headers(const std::string& api_key) {
  curl_slist* list = curl_slist_append(nullptr, "Content-Type: application/json");
  // Otherwise curl holds a long prompt back until the server asks for it.
  list = curl_slist_append(list, "Expect:");
  if (!api_key.empty())
    list = curl_slist_append(list, ("Authorization: Bearer " + api_key).c_str());
  return {list, curl_slist_free_all};
}

bool is_loopback(std::string_view url) {
  url.remove_prefix(url.find("://") + 3);
  return url.starts_with("127.") || url.starts_with("localhost") || url.starts_with("[::1]");
}

class Transfer {
 public:
  Transfer(CURLM* multi, const Clock::time_point& start)
      : multi_(multi), handle_(curl_easy_init()), start_(start) {
    require(handle_ != nullptr, "libcurl could not start");
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    curl_multi_remove_handle(multi_, handle_);
    curl_easy_cleanup(handle_);
  }

  // There is no limit on waiting for a reply: a long prompt on a CPU is silent for many minutes.
  void queue(const std::string& url, curl_slist* headers, const std::string& body) {
    curl_easy_setopt(handle_, CURLOPT_URL, url.c_str());
    curl_easy_setopt(handle_, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(handle_, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    curl_easy_setopt(handle_, CURLOPT_CONNECTTIMEOUT, 30L);
    curl_easy_setopt(handle_, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle_, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle_, CURLOPT_WRITEFUNCTION, &Transfer::receive);
    curl_easy_setopt(handle_, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(handle_, CURLOPT_PRIVATE, this);
    if (is_loopback(url)) curl_easy_setopt(handle_, CURLOPT_PROXY, "");
    if (!body.empty()) curl_easy_setopt(handle_, CURLOPT_POSTFIELDS, body.c_str());
    require(curl_multi_add_handle(multi_, handle_) == CURLM_OK, "libcurl refused a request");
  }

  static Recording& finish(const CURLMsg& message, const std::string& url) {
    const CURLcode result = message.data.result;
    require(result != CURLE_WRITE_ERROR, "a reply from {} passes the limit of {}", url,
            format_bytes(kLongestReply));
    require(result == CURLE_OK, "a request to {} failed: {}", url, curl_easy_strerror(result));
    Transfer* self = nullptr;
    curl_easy_getinfo(message.easy_handle, CURLINFO_PRIVATE, &self);
    curl_easy_getinfo(message.easy_handle, CURLINFO_RESPONSE_CODE, &self->recording.status);
    return self->recording;
  }

  Recording recording;

 private:
  static std::size_t receive(char* data, std::size_t /*one*/, std::size_t size,
                             void* context) noexcept {
    auto& self = *static_cast<Transfer*>(context);
    const std::chrono::duration<double> elapsed = Clock::now() - self.start_;
    if (self.recording.body.size() + size > kLongestReply) return 0;
    self.recording.body.append(data, size);
    self.recording.pieces.push_back({elapsed.count(), self.recording.body.size()});
    return size;
  }

  CURLM* multi_;
  CURL* handle_;
  const Clock::time_point& start_;
};

void check(CURLMcode code) { require(code == CURLM_OK, "libcurl: {}", curl_multi_strerror(code)); }

}  // namespace

std::vector<Recording> exchange(const std::string& url, const std::string& api_key,
                                std::span<const std::string> bodies) {
  const Multi multi(curl_multi_init(), curl_multi_cleanup);
  require(multi != nullptr, "libcurl could not start");
  const Headers headers = make_headers(api_key);
  Clock::time_point start;
  std::list<Transfer> transfers;
  for (const std::string& body : bodies) {
    transfers.emplace_back(multi.get(), start).queue(url, headers.get(), body);
  }

  start = Clock::now();
  for (int running = 1; running > 0;) {
    check(curl_multi_perform(multi.get(), &running));
    int queued = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi.get(), &queued)) {
      const Recording& recording = Transfer::finish(*message, url);
      if (!recording.ok()) return {recording};
    }
    if (running > 0) check(curl_multi_poll(multi.get(), nullptr, 0, 1000, nullptr));
  }

  std::vector<Recording> recordings;
  recordings.reserve(transfers.size());
  for (Transfer& transfer : transfers) recordings.push_back(std::move(transfer.recording));
  return recordings;
}

}  // namespace keel::bench

#else

namespace keel::bench {

std::vector<Recording> exchange(const std::string& /*url*/, const std::string& /*api_key*/,
                                std::span<const std::string> /*bodies*/) {
  fail("keel bench needs libcurl, which this build lacks: configure it with -DKEEL_HUB=ON");
}

}  // namespace keel::bench

#endif
