#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <utility>

#include "base/error.h"

namespace keel::cli {
namespace {

CLI::Option* add_option(CLI::App& command, const std::string& names, const std::string& help,
                        const Flags::Take& take) {
  const CLI::callback_t take_all = [name = names.substr(0, names.find(',')),
                                    take](const CLI::results_t& values) {
    for (const std::string& value : values) {
      try {
        take(value);
      } catch (const Error& error) {
        fail("{} {}: {}", name, value, error.what());
      }
    }
    return true;
  };
  return command.add_option(names, take_all, help);
}

}  // namespace

void Flags::value(const std::string& names, const std::string& kind, const std::string& help,
                  const Take& take) const {
  add_option(*command_, names, help, take)->type_name(kind)->group(heading_)->take_last();
}

void Flags::values(const std::string& names, const std::string& kind, const std::string& help,
                   const Take& take) const {
  CLI::Option* option = add_option(*command_, names, help, take);
  option->type_name(kind)->group(heading_)->expected(1, -1)->allow_extra_args()->take_all();
}

void Flags::toggle(const std::string& names, const std::string& help,
                   std::function<void()> set) const {
  command_->add_flag_callback(names, std::move(set), help)->group(heading_);
}

void Flags::exclude(const std::string& name, const std::string& heading) const {
  for (CLI::Option* other : command_->get_options()) {
    if (other->get_group() == heading) other->excludes(command_->get_option(name));
  }
}

CommandLine::CommandLine(const std::string& description, const std::string& version)
    : app_(std::make_unique<CLI::App>(description, "keel")) {
  app_->set_version_flag("--version", "keel " + version, "Print the version and exit");
  app_->require_subcommand(0, 1);
  app_->get_formatter()->column_width(38);
}

CommandLine::~CommandLine() = default;

Flags CommandLine::add_command(const std::string& name, const std::string& help,
                               std::function<void()> run) {
  return {*app_->add_subcommand(name, help)->callback(std::move(run)), "Options"};
}

void CommandLine::run(std::vector<std::string> arguments) {
  std::ranges::reverse(arguments);
  try {
    app_->parse(std::move(arguments));
  } catch (const CLI::Success& request) {
    app_->exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    fail("{} (see --help)", error.what());
  }
  require(!app_->get_subcommands().empty(),
          "give a command, such as keel serve MODEL (see --help)");
}

}  // namespace keel::cli
