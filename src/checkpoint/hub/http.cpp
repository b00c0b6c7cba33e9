#include "checkpoint/hub/http.h"

#ifdef KEEL_HUB

#include <curl/curl.h>

#include <array>
#include <cstdlib>
#include <exception>

#include "base/ascii.h"
#include "base/error.h"
#include "checkpoint/hub/settings.h"

static_assert(CURL_AT_LEAST_VERSION(7, 85, 0), "older libcurl sends tokens to other ports");

namespace keel::hub {
namespace {

using Clock = std::chrono::steady_clock;
using Failure = HttpResponse::Failure;

Failure classify(CURLcode code) {
  switch (code) {
    case CURLE_OK: return Failure::none;
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT: return Failure::unreachable;
    case CURLE_ABORTED_BY_CALLBACK:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM: return Failure::interrupted;
    default: return Failure::fatal;
  }
}

// The state of one attempt, which libcurl's callbacks share.
struct Transfer {
  CURL* handle;
  BodySink sink;
  std::chrono::seconds stall_limit;
  HttpResponse response;
  std::uint64_t received = 0;
  Clock::time_point last_heard = Clock::now();
  std::exception_ptr error;

  long status() const {
    long code = 0;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  void take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) response.headers.clear();  // The reply after a redirect.
    const std::size_t colon = line.find(':');
    const std::size_t start = line.find_first_not_of(" \t\r\n", colon + 1);
    if (colon == std::string_view::npos || start == std::string_view::npos) return;
    const std::string name = ascii_lower(line.substr(0, colon));
    response.headers[name] = line.substr(start, line.find_last_not_of(" \t\r\n") + 1 - start);
  }

  // A server that ignores Range answers 200, from the start.
  std::uint64_t body_offset() const {
    if (status() != 206) return 0;
    const std::string range = response.header("content-range");
    require(range.starts_with("bytes "), "the server sent part of a file without saying which");
    return std::strtoull(range.c_str() + 6, nullptr, 10);
  }

  void take_body(std::string_view bytes) {
    if (status() != 200 && status() != 206) return;
    sink(body_offset() + received, bytes);
    received += bytes.size();
  }

  // Exceptions must not unwind through libcurl.
  template <void (Transfer::*take)(std::string_view)>
  static std::size_t on_bytes(char* data, std::size_t, std::size_t size, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    try {
      (transfer.*take)({data, size});
      transfer.last_heard = Clock::now();
      return size;
    } catch (...) {
      transfer.error = std::current_exception();
      return size + 1;
    }
  }

  static int on_tick(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    const Transfer& transfer = *static_cast<Transfer*>(self);
    return Clock::now() - transfer.last_heard > transfer.stall_limit;
  }
};

// libcurl reads the proxy variables itself, but leaves those for certificates to programs.
class CurlClient final : public HttpClient {
 public:
  explicit CurlClient(std::chrono::seconds stall_limit) : stall_limit_(stall_limit) {
    require(handle_ != nullptr, "libcurl failed to start");
    set(CURLOPT_USERAGENT, "keel");
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_BUFFERSIZE, 512L * 1024);
    set(CURLOPT_ERRORBUFFER, reason_.data());
    set(CURLOPT_HEADERFUNCTION, &Transfer::on_bytes<&Transfer::take_header>);
    set(CURLOPT_WRITEFUNCTION, &Transfer::on_bytes<&Transfer::take_body>);
    set(CURLOPT_XFERINFOFUNCTION, &Transfer::on_tick);
    for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
      if (const auto file = environment(name)) set(CURLOPT_CAINFO, file->c_str());
    }
    if (const auto folder = environment("SSL_CERT_DIR")) set(CURLOPT_CAPATH, folder->c_str());
  }

  HttpResponse get(const HttpRequest& request, BodySink sink) override {
    const std::string authorization = "Authorization: Bearer " + request.token.value_or("");
    const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
        request.token ? curl_slist_append(nullptr, authorization.c_str()) : nullptr,
        curl_slist_free_all);
    const std::string range = fmt::format("{}-", request.from);
    Transfer transfer{handle_.get(), sink, stall_limit_};
    set(CURLOPT_URL, request.url.c_str());
    set(request.headers_only ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L);
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_RANGE, request.from > 0 ? range.c_str() : nullptr);
    for (const CURLoption data : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA}) {
      set(data, &transfer);
    }

    const CURLcode code = curl_easy_perform(handle_.get());
    set(CURLOPT_HTTPHEADER, static_cast<curl_slist*>(nullptr));
    if (transfer.error) std::rethrow_exception(transfer.error);
    transfer.response.status = transfer.status();
    transfer.response.failure = classify(code);
    transfer.response.reason = describe(code);
    // Silence before any connection is a network that drops packets.
    curl_off_t connected_at = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_PRETRANSFER_TIME_T, &connected_at);
    if (code == CURLE_ABORTED_BY_CALLBACK && connected_at == 0) {
      transfer.response.failure = Failure::unreachable;
    }
    return std::move(transfer.response);
  }

 private:
  template <class T>
  void set(CURLoption option, T value) {
    const CURLcode code = curl_easy_setopt(handle_.get(), option, value);
    require(code == CURLE_OK, "libcurl refuses a setting: {}", curl_easy_strerror(code));
  }

  std::string describe(CURLcode code) const {
    if (code == CURLE_ABORTED_BY_CALLBACK) {
      return fmt::format("nothing arrived for {} s", stall_limit_.count());
    }
    return reason_[0] ? reason_.data() : curl_easy_strerror(code);
  }

  std::chrono::seconds stall_limit_;
  std::array<char, CURL_ERROR_SIZE> reason_{};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

std::unique_ptr<HttpClient> make_http_client(std::chrono::seconds stall_limit) {
  return std::make_unique<CurlClient>(stall_limit);
}

}  // namespace keel::hub

#else

std::unique_ptr<keel::hub::HttpClient> keel::hub::make_http_client(std::chrono::seconds) {
  return nullptr;
}

#endif
