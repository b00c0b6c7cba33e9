#include "checkpoint/hub/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/log.h"
#include "base/units.h"

namespace keel::hub {
namespace {

using namespace std::chrono_literals;

constexpr const char* kEraseLine = "\x1b[K";

std::size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(std::string name, std::uint64_t done, std::uint64_t total)
    : name_(std::move(name)),
      resumed_at_(done),
      total_(total),
      on_terminal_(::isatty(STDERR_FILENO) != 0) {
  if (total < kMiB) return;
  log::info("downloading {} ({}{})", name_, format_bytes(total),
            done > 0 ? fmt::format(", from {} on", format_bytes(done)) : "");
}

Progress::~Progress() {
  if (drawn_) std::fputs(kEraseLine, stderr);
}

void Progress::update(std::uint64_t done) {
  const Clock::time_point now = Clock::now();
  if (now - shown_ < (on_terminal_ ? 100ms : 10s)) return;
  shown_ = now;
  const double rate = static_cast<double>(done - resumed_at_) /
                      std::chrono::duration<double>(now - started_).count();
  const double fraction = static_cast<double>(done) / static_cast<double>(total_);
  const auto left = static_cast<std::uint64_t>(static_cast<double>(total_ - done) / rate);
  const std::string figures =
      fmt::format("{:3}%, {}/s, {}:{:02} left", static_cast<int>(fraction * 100),
                  format_bytes(static_cast<std::size_t>(rate)), left / 60, left % 60);
  if (on_terminal_) {
    draw(fraction, figures);
  } else {
    log::info("{}: {}", name_, figures);
  }
}

// The cursor is left at the start, so that a log line replaces the bar and does not follow it.
void Progress::draw(double fraction, const std::string& figures) {
  constexpr std::size_t kCells = 24;
  std::string bar(static_cast<std::size_t>(fraction * kCells), '#');
  bar.resize(kCells, '.');
  std::string line = fmt::format("[{}] {}", bar, figures);
  line.resize(std::min(line.size(), terminal_width() - 1));
  fmt::print(stderr, "{}{}\r", line, kEraseLine);
  drawn_ = true;
}

}  // namespace keel::hub
