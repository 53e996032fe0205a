// CLI11 splits the arguments and lays out the help. The table of options parses the values: CLI11
// would read 010 as eight and let -1 wrap around.

#include "tools/shared/command_line.h"

#include "runtime/base/refuse.h"
#include "tools/shared/config_file.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <algorithm>

namespace ingot::cli {

namespace {

void declare(CLI::App& parser, const Option& option) {
  const Arity arity = option.value.arity;
  std::string help = option.help;
  if (const Binding::Values initial = option.value.print();
      arity == Arity::one && !initial.empty() && help.find("default") == std::string::npos)
    help += fmt::format(" (default: {})", initial.front());
  CLI::Option* flag = arity == Arity::none
                          ? parser.add_flag(option.name)
                          : parser.add_option(option.name)->type_name(option.value.placeholder);
  flag->description(help)->group(option.group)->take_all();
  if (arity == Arity::optional)
    flag->expected(0, 1);
  if (arity == Arity::list)
    flag->expected(1, -1)->allow_extra_args();
}

class Parser {
public:
  explicit Parser(const Tool& tool) : tool_(tool), app_(tool.summary, tool.name) {
    constexpr size_t kHelpColumn = 32;
    app_.get_formatter()->column_width(kHelpColumn);
    app_.set_version_flag("--version", tool.name + " " INGOT_VERSION);
    // What is left over gets a better message than CLI11's.
    app_.allow_extras()->require_subcommand(0, 1);
    for (const Subcommand& command : tool.commands) {
      CLI::App& parser =
          command.name.empty() ? app_ : *app_.add_subcommand(command.name, command.summary);
      for (const Option& option : optionsOf(command))
        declare(parser, option);
      if ((command.bit & Command::compiling) != 0)
        parser.footer("Presets: " + tool.presets);
    }
  }

  void run(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& helpOrVersion) {
      app_.exit(helpOrVersion);
      return;
    } catch (const CLI::ParseError& error) {
      refuseUsage(error.what());
    }
    const std::vector<std::string> extras = app_.remaining(/*recurse=*/true);
    const Subcommand& command = chosenCommand(extras);
    if (!extras.empty())
      refuseArgument(extras.front());

    const CLI::App& parser = command.name.empty() ? app_ : *app_.get_subcommand(command.name);
    const OptionTable options = optionsOf(command);
    if (const auto& files = parser["--config"]->results(); !files.empty())
      applyConfig(files.back(), command, parser);
    for (const Option& option : options)
      apply(option, parser[option.name]->results(), "");
    // In a run, rank 0 writes for all, and the other ranks may not even see its files.
    if ((command.bit & Command::training) != 0)
      together([&] { thisRank() == 0 ? options.checkOutputs() : void(); },
               flags_.options.trainer.timeoutSeconds);
    else
      options.checkOutputs();
    command.run(flags_);
  }

private:
  OptionTable optionsOf(const Subcommand& command) const {
    OptionTable options = all_;
    std::erase_if(options,
                  [&](const Option& option) { return (option.commands & command.bit) == 0; });
    return options;
  }

  [[noreturn]] void refuseUsage(std::string_view fault) const {
    const std::vector<CLI::App*> named = app_.get_subcommands();
    refuse("{}; see `{} {}--help`", fault, tool_.name,
           named.empty() ? "" : named.front()->get_name() + " ");
  }

  const Subcommand& chosenCommand(const std::vector<std::string>& extras) const {
    std::vector<std::string> names;
    for (const Subcommand& command : tool_.commands) {
      if (command.name.empty() || app_.got_subcommand(command.name))
        return command;
      names.push_back(command.name);
    }
    refuse("{}; choose from: {}, or see `ingot --help`",
           extras.empty() ? "no command given"
                          : fmt::format("unknown command '{}'", extras.front()),
           fmt::to_string(fmt::join(names, ", ")));
  }

  [[noreturn]] void refuseArgument(const std::string& argument) const {
    if (!argument.starts_with('-'))
      refuseUsage(fmt::format("unexpected argument '{}'", argument));
    const std::string flag = argument.substr(0, argument.find('='));
    const auto option = std::ranges::find(all_, flag, &Option::name);
    if (option == all_.end())
      refuseUsage(fmt::format("unknown flag '{}'", flag));
    const auto owner = std::ranges::find_if(tool_.commands, [&](const Subcommand& command) {
      return (option->commands & command.bit) != 0;
    });
    const char* const other = (option->commands & Command::compile) != 0 ? "compile" : "COMMAND";
    refuseUsage(fmt::format("{} goes after `ingot {}`", flag,
                            owner == tool_.commands.end() ? other : owner->name));
  }

  /// `origin` starts a message about a bad value.
  void apply(const Option& option, const std::vector<std::string>& values,
             std::string_view origin) {
    for (const std::string& value : values) {
      flags_.options.given.insert(option.name);
      try {
        option.value.parse(value);
      } catch (const InputError& error) {
        refuse("{}{} '{}' {}", origin, option.name, value, error.what());
      }
    }
  }

  /// One file can describe a run to all commands, so each command ignores the flags of the others.
  void applyConfig(const std::string& file, const Subcommand& command, const CLI::App& parser) {
    std::map<std::string, ConfigEntry> entries = readConfig(file);
    const std::string origin = fmt::format("in '{}': ", file);
    for (const auto& [name, entry] : entries) {
      if (name == "--config" || std::ranges::count(all_, name, &Option::name) == 0)
        refuse("{}unknown key '{}'; keys are flags without their dashes, and a model's sizes go in "
               "set = [\"layers=2\"]",
               origin, entry.key);
    }
    // These commands use what the file's run has trained. Its weights are f32 in any precision.
    if ((command.bit & (Command::eval | Command::generating | Command::exportModel)) != 0 &&
        entries.contains("--out")) {
      entries["--weights"] = entries["--out"];
      if (command.bit == Command::exportModel)
        entries.erase("--precision");
    }
    if (command.bit == Command::eval && entries.contains("--val-data"))
      entries["--data"] = entries["--val-data"];
    // Either flag of a pair makes the choice, so on the command line it overrides both keys.
    for (const auto& [one, other] :
         {std::pair{"--val-fraction", "--val-data"}, {"--steps", "--epochs"}}) {
      if ((command.bit & Command::training) != 0 && parser.count(one) + parser.count(other) > 0) {
        entries.erase(one);
        entries.erase(other);
      }
    }
    for (const Option& option : optionsOf(command)) {
      const Arity arity = option.value.arity;
      if (!entries.contains(option.name) ||
          (arity != Arity::repeated && parser.count(option.name) > 0))
        continue;
      const auto& [key, values, isBoolean] = entries[option.name];
      if (isBoolean && arity != Arity::none && arity != Arity::optional)
        refuse("{}'{}' takes {}, and is no switch", origin, key, option.value.placeholder);
      if (values.size() != 1 && (arity == Arity::one || arity == Arity::none))
        refuse("{}'{}' takes one value, not a list", origin, key);
      apply(option, values, origin);
    }
  }

  const Tool& tool_;
  CLI::App app_;
  Flags flags_;
  OptionTable all_ = flags_.table();
};

} // namespace

void runCommandLine(const Tool& tool, int argc, const char* const* argv) {
  Parser(tool).run(argc, argv);
}

} // namespace ingot::cli
