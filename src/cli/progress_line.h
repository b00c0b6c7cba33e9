#pragma once

#include <string>

namespace keel::cli {

// How far a recording has come, redrawn in place on standard error if that is a terminal.
class ProgressLine {
 public:
  ProgressLine(std::string label, std::string name);
  // Wipes the line.
  ~ProgressLine();

  // In seconds. `total` is 0 if it is not known.
  void show(double done, double total) const;

 private:
  std::string label_;
  std::string name_;
  bool on_terminal_;
};

}  // namespace keel::cli
