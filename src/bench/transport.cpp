#include "bench/transport.h"

#include <cmath>

#include "base/error.h"

#ifdef KEEL_HUB

#include <curl/curl.h>

#include <algorithm>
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

  void queue(const std::string& url, curl_slist* headers, const std::string& body,
             double time_limit) {
    curl_easy_setopt(handle_, CURLOPT_URL, url.c_str());
    curl_easy_setopt(handle_, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(handle_, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    curl_easy_setopt(handle_, CURLOPT_CONNECTTIMEOUT, 30L);
    curl_easy_setopt(handle_, CURLOPT_TIMEOUT_MS, std::lround(1000 * time_limit));
    curl_easy_setopt(handle_, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle_, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle_, CURLOPT_WRITEFUNCTION, &Transfer::receive);
    curl_easy_setopt(handle_, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(handle_, CURLOPT_PRIVATE, this);
    if (is_loopback(url)) curl_easy_setopt(handle_, CURLOPT_PROXY, "");
    if (!body.empty()) curl_easy_setopt(handle_, CURLOPT_COPYPOSTFIELDS, body.c_str());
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

class Traffic::State {
 public:
  State(std::string url, const std::string& api_key, double time_limit)
      : url_(std::move(url)), time_limit_(time_limit), headers_(make_headers(api_key)) {
    require(multi_ != nullptr, "libcurl could not start");
  }

  const Recording& send(const std::string& body) {
    Transfer& transfer = transfers_.emplace_back(multi_.get(), start_);
    transfer.queue(url_, headers_.get(), body, time_limit_);
    transfer.recording.sent = now();
    return transfer.recording;
  }

  void run(FunctionRef<bool()> condition, double seconds) {
    if (!started()) start_ = Clock::now();
    const double end = now() + seconds;
    while (!refusal && advance() && !condition() && now() < end) {
      const double patience = std::clamp(1000 * (end - now()), 1.0, 1000.0);
      check(curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(patience), nullptr));
    }
  }

  const Recording* refusal = nullptr;

 private:
  bool started() const { return start_ != Clock::time_point(); }
  double now() const {
    return started() ? std::chrono::duration<double>(Clock::now() - start_).count() : 0;
  }

  // Returns whether any reply is still under way.
  bool advance() {
    int running = 0;
    int queued = 0;
    check(curl_multi_perform(multi_.get(), &running));
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &queued)) {
      const Recording& recording = Transfer::finish(*message, url_);
      if (recording.ok()) continue;
      refusal = &recording;
      return false;
    }
    return running > 0;
  }

  std::string url_;
  double time_limit_;
  Multi multi_{curl_multi_init(), curl_multi_cleanup};
  Headers headers_;
  Clock::time_point start_;
  std::list<Transfer> transfers_;
};

}  // namespace keel::bench

#else

namespace keel::bench {

class Traffic::State {
 public:
  State(const std::string& /*url*/, const std::string& /*api_key*/, double /*time_limit*/) {}

  const Recording& send(const std::string& /*body*/) {
    fail("this command needs libcurl, which this build lacks: configure it with -DKEEL_HUB=ON");
  }
  void run(FunctionRef<bool()> /*condition*/, double /*seconds*/) {}

  const Recording* refusal = nullptr;
};

}  // namespace keel::bench

#endif

namespace keel::bench {

Traffic::Traffic(const std::string& url, const std::string& api_key, double time_limit)
    : state_(std::make_unique<State>(url, api_key, time_limit)) {}

Traffic::~Traffic() = default;

const Recording& Traffic::send(const std::string& body) { return state_->send(body); }

void Traffic::wait() { wait_for(INFINITY); }

void Traffic::wait_until(FunctionRef<bool()> condition) { state_->run(condition, INFINITY); }

void Traffic::wait_for(double seconds) {
  state_->run([] { return false; }, seconds);
}

const Recording* Traffic::refusal() const { return state_->refusal; }

std::vector<Recording> exchange(const std::string& url, const std::string& api_key,
                                std::span<const std::string> bodies, double time_limit) {
  Traffic traffic(url, api_key, time_limit);
  std::vector<const Recording*> replies;
  replies.reserve(bodies.size());
  for (const std::string& body : bodies) replies.push_back(&traffic.send(body));
  traffic.wait();
  if (const Recording* refusal = traffic.refusal()) return {*refusal};

  std::vector<Recording> recordings;
  recordings.reserve(replies.size());
  for (const Recording* reply : replies) recordings.push_back(*reply);
  return recordings;
}

}  // namespace keel::bench
