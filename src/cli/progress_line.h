#pragma once

#include <string>

namespace keel::cli {

// How far a job has come, redrawn in place on standard error if that is a terminal.
class ProgressLine {
 public:
  ProgressLine(std::string label, std::string name);
  // Wipes the line.
  ~ProgressLine();

  // In seconds. `total` is 0 if it is not known.
  void show(double done, double total) const;
  void show_steps(int done, int total) const;

 private:
  void draw(const std::string& figures) const;

  std::string label_;
  std::string name_;
  bool on_terminal_;
};

}  // namespace keel::cli
