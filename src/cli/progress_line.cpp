#include "cli/progress_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <utility>

namespace keel::cli {
namespace {

constexpr char kWipe[] = "\r\033[K";
// A line that wrapped could not be wiped.
constexpr char kWrapOff[] = "\033[?7l";
constexpr char kWrapOn[] = "\033[?7h";

std::string clock_time(double seconds) {
  const auto whole = std::llround(seconds);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

ProgressLine::ProgressLine(std::string label, std::string name)
    : label_(std::move(label)), name_(std::move(name)), on_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressLine::~ProgressLine() {
  if (on_terminal_) std::cerr << kWipe;
}

void ProgressLine::show(double done, double total) const {
  std::string figures = clock_time(done);
  if (total > 0) {
    figures +=
        fmt::format(" of {} ({:.0f}%)", clock_time(total), 100 * std::min(done / total, 1.0));
  }
  draw(figures);
}

void ProgressLine::show_steps(int done, int total) const {
  constexpr int kWidth = 30;
  draw(fmt::format("[{:<{}}] {}/{}", std::string(kWidth * done / total, '#'), kWidth, done, total));
}

void ProgressLine::draw(const std::string& figures) const {
  if (!on_terminal_) return;
  std::cerr << fmt::format("{}{}{} {} {}{}", kWipe, kWrapOff, label_, figures, name_, kWrapOn);
}

}  // namespace keel::cli
