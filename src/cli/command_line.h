#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/settings.h"

namespace CLI {
class App;
}

namespace keel::cli {

struct Command {
  CLI::App* app;
  std::function<void()> run;
  Settings settings;
  std::optional<std::string> recipe;
  bool dry_run = false;
};

// Declares a command's flags. It keeps CLI11, which is slow to compile, to one file.
class Flags {
 public:
  // May throw an Error, which is then reported with the flag and its value.
  using Take = std::function<void(const std::string& value)>;

  Flags(Command& command, std::string heading) : command_(&command), heading_(std::move(heading)) {}
  Flags under(std::string heading) const { return {*command_, std::move(heading)}; }

  // A name without dashes is a positional argument. Of repeated values the last counts.
  void value(const std::string& names, const std::string& kind, const std::string& help,
             const Take& take) const;
  // Calls `take` for each of any number of values.
  void values(const std::string& names, const std::string& kind, const std::string& help,
              const Take& take) const;
  void toggle(const std::string& names, const std::string& help, std::function<void()> set) const;

  // Adds --recipe and --dry-run.
  void allow_recipes() const;

  // Refuses `name` together with any flag under `heading`.
  void exclude(const std::string& name, const std::string& heading) const;

 private:
  Command* command_;
  std::string heading_;
};

class CommandLine {
 public:
  CommandLine(const std::string& description, const std::string& version);
  ~CommandLine();

  // A recipe may hold flags of the first command, which the others then pass over.
  Flags add_command(const std::string& name, const std::string& help, std::function<void()> run);

  // Runs the command that `arguments` name, or prints the help or the version.
  void run(const std::vector<std::string>& arguments);

 private:
  std::unique_ptr<CLI::App> app_;
  std::deque<Command> commands_;
};

}  // namespace keel::cli
