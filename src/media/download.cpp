#include "media/download.h"

#include "base/error.h"

#ifdef KEEL_HUB

#include <curl/curl.h>
#include <strings.h>

#include <algorithm>
#include <memory>
#include <new>

namespace keel::media {
namespace {

constexpr int kMostRedirects = 5;

using Url = std::unique_ptr<CURLU, void (*)(CURLU*)>;

std::string part_of(const Url& url, CURLUPart which) {
  char* text = nullptr;
  curl_url_get(url.get(), which, &text, 0);
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return text != nullptr ? text : "";
}

// The transfer takes this very result, so the host that was checked is the host that is asked.
Url parse_allowed(const std::string& text, std::span<const std::string> hosts) {
  Url url(curl_url(), curl_url_cleanup);
  const bool parsed = text.find('\0') == std::string::npos &&
                      curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  const std::string scheme = part_of(url, CURLUPART_SCHEME);
  require(parsed && (scheme == "http" || scheme == "https"),
          "the URL must be a valid data, http or https URL");
  require(part_of(url, CURLUPART_USER).empty() && part_of(url, CURLUPART_PASSWORD).empty(),
          "the URL must not hold a user name or password");
  const std::string host = part_of(url, CURLUPART_HOST);
  const auto is_host = [&](const std::string& name) {
    return strcasecmp(name.c_str(), host.c_str()) == 0;
  };
  require(std::ranges::any_of(hosts, is_host),
          "the host {:.253} is not among the server's --allowed-media-domains; send a data URL",
          host);
  return url;
}

}  // namespace

// One GET, which follows no redirect. libcurl's defaults send no cookie or credential.
class Downloader::Transfer {
 public:
  Transfer(Downloader& owner, const std::string& url)
      : owner_(owner), url_(parse_allowed(url, owner.hosts_)) {
    require(handle_ != nullptr, "libcurl failed to start");
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(
        owner.started_ + owner.limits_.time - std::chrono::steady_clock::now());
    set(CURLOPT_CURLU, url_.get());
    set(CURLOPT_TIMEOUT_MS, std::max<long>(left.count(), 1));
    set(CURLOPT_USERAGENT, "keel");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_WRITEFUNCTION, on_bytes);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFOFUNCTION, on_tick);
    set(CURLOPT_XFERINFODATA, this);
  }

  // Gives where the server redirects to, or nothing if `body` is the file.
  std::string run() {
    const CURLcode code = curl_easy_perform(handle_.get());
    const DownloadLimits& limits = owner_.limits_;
    require(owner_.received_ <= limits.bytes, "a request may download {} in all",
            format_bytes(limits.bytes));
    require(code != CURLE_OPERATION_TIMEDOUT, "a request's downloads may take {} s in all",
            std::chrono::duration<double>(limits.time).count());
    const std::string host = part_of(url_, CURLUPART_HOST);
    require(code == CURLE_OK, "the download from {} failed: {}", host, curl_easy_strerror(code));
    char* next = nullptr;
    curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &next);
    if (next != nullptr) return next;
    long status = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
    require(status == 200, "{} answered with status {}", host, status);
    return "";
  }

  std::string body;

 private:
  template <class T>
  void set(CURLoption option, T value) {
    require(curl_easy_setopt(handle_.get(), option, value) == CURLE_OK, "libcurl refuses option {}",
            static_cast<int>(option));
  }

  // Taking less than was offered ends the transfer.
  static std::size_t on_bytes(char* data, std::size_t, std::size_t size, void* self) try {
    Transfer& transfer = *static_cast<Transfer*>(self);
    transfer.owner_.received_ += size;
    if (transfer.owner_.received_ > transfer.owner_.limits_.bytes) return 0;
    transfer.body.append(data, size);
    return size;
  } catch (const std::bad_alloc&) {
    return 0;
  }

  static int on_tick(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<Transfer*>(self)->owner_.abandoned_() ? 1 : 0;
  }

  Downloader& owner_;
  Url url_;
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
};

void check_url(const std::string& url, std::span<const std::string> hosts) {
  parse_allowed(url, hosts);
}

std::string Downloader::get(std::string url) {
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    Transfer transfer(*this, url);
    url = transfer.run();
    if (url.empty()) return std::move(transfer.body);
  }
  fail("the URL redirects more than {} times", kMostRedirects);
}

}  // namespace keel::media

#else

namespace keel::media {

void check_url(const std::string&, std::span<const std::string>) {
  fail("this build has no libcurl, so it takes only data URLs");
}

std::string Downloader::get(std::string url) {
  check_url(url, hosts_);
  return {};
}

}  // namespace keel::media

#endif
