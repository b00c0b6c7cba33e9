#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include "base/units.h"

namespace keel::media {

// For all of a request's files together.
struct DownloadLimits {
  std::size_t bytes = 64 * kMiB;
  std::chrono::milliseconds time = std::chrono::seconds(30);
};

// Throws an Error unless `url` is http or https, has no credentials, and names one of `hosts`.
void check_url(const std::string& url, std::span<const std::string> hosts);

// Fetches one request's files. Every URL on the way must pass check_url().
class Downloader {
 public:
  // A transfer ends soon after `abandoned` says so.
  Downloader(std::span<const std::string> hosts, std::function<bool()> abandoned,
             const DownloadLimits& limits = {})
      : hosts_(hosts), abandoned_(std::move(abandoned)), limits_(limits) {}

  // Waits for the file, or throws an Error.
  std::string get(std::string url);

 private:
  class Transfer;

  std::span<const std::string> hosts_;
  std::function<bool()> abandoned_;
  DownloadLimits limits_;
  std::size_t received_ = 0;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};

}  // namespace keel::media
