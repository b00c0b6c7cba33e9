#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace keel::hub {

// Shows one download on standard error: a bar on a terminal, and otherwise a rare line.
class Progress {
 public:
  Progress(std::string name, std::uint64_t done, std::uint64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(std::uint64_t done);

 private:
  using Clock = std::chrono::steady_clock;

  void draw(double fraction, const std::string& figures);

  std::string name_;
  std::uint64_t resumed_at_;
  std::uint64_t total_;
  bool on_terminal_;
  bool drawn_ = false;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
};

}  // namespace keel::hub
