#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <utility>

#include "base/error.h"
#include "cli/vllm_flags.h"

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
  const Take noted = command_->settings.declare(names, heading_, Arity::one, take);
  add_option(*command_->app, names, help, noted)->type_name(kind)->group(heading_)->take_last();
}

void Flags::values(const std::string& names, const std::string& kind, const std::string& help,
                   const Take& take) const {
  const Take noted = command_->settings.declare(names, heading_, Arity::many, take);
  CLI::Option* option = add_option(*command_->app, names, help, noted);
  option->type_name(kind)->group(heading_)->expected(1, -1)->allow_extra_args()->take_all();
}

void Flags::toggle(const std::string& names, const std::string& help,
                   std::function<void()> set) const {
  const Take noted = command_->settings.declare(names, heading_, Arity::none,
                                                [set = std::move(set)](const auto&) { set(); });
  command_->app->add_flag_callback(names, [noted] { noted("true"); }, help)->group(heading_);
}

void Flags::allow_recipes() const {
  Command& command = *command_;
  add_option(*command.app, "--recipe", "Flags from a built-in recipe or a TOML file",
             [&command](const std::string& text) { command.recipe = text; })
      ->type_name("NAME_OR_FILE");
  command.app->add_flag_callback(
      "--dry-run", [&command] { command.dry_run = true; }, "Print the settings and stop");
}

void Flags::exclude(const std::string& name, const std::string& heading) const {
  command_->settings.exclude(name, heading);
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
  commands_.push_back({app_->add_subcommand(name, help), std::move(run), Settings(name)});
  return {commands_.back(), "Options"};
}

void CommandLine::run(const std::vector<std::string>& arguments) {
  std::vector<std::string> reversed = without_vllm_flags(arguments);
  std::ranges::reverse(reversed);
  try {
    app_->parse(std::move(reversed));
  } catch (const CLI::Success& request) {
    app_->exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    fail("{} (see --help)", error.what());
  }
  const auto command =
      std::ranges::find_if(commands_, [](const Command& one) { return one.app->parsed(); });
  require(command != commands_.end(), "give a command, such as keel serve MODEL (see --help)");
  if (command->recipe) {
    command->settings.apply(read_recipe(*command->recipe), arguments, commands_.front().settings);
  }
  command->settings.check_exclusions();
  if (command->dry_run) {
    std::cout << command->settings.describe() << std::flush;
  } else {
    command->run();
  }
}

}  // namespace keel::cli
