// CLI11 splits the arguments and lays out the help. The flags parse their own values:
// CLI11 would read 010 as eight and let -1 wrap around.

#include "tools/shared/command_line.h"

#include "tools/shared/config_file.h"
#include "tools/shared/outputs.h"

#include <CLI/CLI.hpp>
#include <fmt/core.h>
#include <ingot/error.h>
#include <ingot/ranks.h>

#include <algorithm>
#include <optional>

namespace ingot::cli {

namespace {

std::optional<Flag> findFlag(Command& command, std::string_view name) {
  for (const FlagGroup& group : command.flags()) {
    if (const auto found = std::ranges::find(group.flags, name, &Flag::name);
        found != group.flags.end())
      return *found;
  }
  return std::nullopt;
}

void declare(CLI::App& parser, const std::string& title, const Flag& flag) {
  CLI::Option* option =
      flag.arity == Arity::none ? parser.add_flag(flag.name) : parser.add_option(flag.name);
  option->description(flag.help)->group(title)->type_name(flag.placeholder)->take_all();
  if (flag.arity == Arity::optional)
    option->expected(0, 1);
  if (flag.arity == Arity::list)
    option->expected(1, -1)->allow_extra_args();
}

class Parser {
public:
  explicit Parser(std::span<const NamedCommand> commands)
      : commands_(commands), app_("Ingot compiles a whole training step and runs it.", "ingot") {
    setUp();
    app_.require_subcommand(0, 1);
    for (const NamedCommand& named : commands)
      declareAll(*app_.add_subcommand(named.name, named.summary), *named.command);
  }

  Parser(const NamedCommand& tool, std::span<const std::string> compilerFlags)
      : tool_(&tool), compilerFlags_(compilerFlags), app_(tool.summary, tool.name) {
    setUp();
    declareAll(app_, *tool.command);
  }

  const Command* parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& helpOrVersion) {
      app_.exit(helpOrVersion);
      return nullptr;
    } catch (const CLI::ParseError& error) {
      throw InputError(fmt::format("{}; see `{}`", error.what(), helpCommand()));
    }

    const NamedCommand& chosen = tool_ ? *tool_ : chosenCommand();
    if (const std::vector<std::string> extras = app_.remaining(/*recurse=*/true); !extras.empty())
      refuseArgument(extras.front());
    const CLI::App& parser = tool_ ? app_ : *app_.get_subcommand(chosen.name);
    apply(configFlag_, parser[configFlag_.name]->results(), "");
    if (!configFile_.empty())
      applyConfig(*chosen.command, parser);
    for (const FlagGroup& group : chosen.command->flags()) {
      for (const Flag& flag : group.flags)
        apply(flag, parser[flag.name]->results(), "");
    }
    const auto check = [&] { checkOutputs(chosen.command->flags(), arguments_); };
    // The other ranks may not even see rank 0's files.
    if (const std::optional<double> timeout = chosen.command->rankTimeout())
      together([&] { thisRank() == 0 ? check() : void(); }, *timeout);
    else
      check();
    return chosen.command.get();
  }

private:
  void setUp() {
    constexpr size_t kHelpColumn = 32;
    app_.get_formatter()->column_width(kHelpColumn);
    app_.set_version_flag("--version", app_.get_name() + " " INGOT_VERSION);
    // What is left over gets a better message than CLI11's.
    app_.allow_extras();
  }

  void declareAll(CLI::App& parser, Command& command) const {
    declare(parser, "Options", configFlag_);
    for (const FlagGroup& group : command.flags()) {
      for (const Flag& flag : group.flags)
        declare(parser, group.title, flag);
    }
  }

  std::string helpCommand() const {
    const std::vector<CLI::App*> named = app_.get_subcommands();
    return fmt::format("{} {}--help", app_.get_name(),
                       named.empty() ? "" : named.front()->get_name() + " ");
  }

  const NamedCommand& chosenCommand() const {
    for (const NamedCommand& named : commands_) {
      if (app_.got_subcommand(named.name))
        return named;
    }
    const std::vector<std::string> extras = app_.remaining(/*recurse=*/true);
    std::string names;
    for (const NamedCommand& named : commands_)
      names += fmt::format("{}{}", names.empty() ? "" : ", ", named.name);
    throw InputError(fmt::format(
        "{}; choose from: {}, or see `ingot --help`",
        extras.empty() ? "no command given" : fmt::format("unknown command '{}'", extras.front()),
        names));
  }

  /// The first command of `ingot` that takes `flag`, or nothing.
  std::string ownerOf(std::string_view flag) const {
    for (const NamedCommand& named : commands_) {
      if (findFlag(*named.command, flag))
        return named.name;
    }
    return std::ranges::find(compilerFlags_, flag) != compilerFlags_.end() ? "compile" : "";
  }

  [[noreturn]] void refuseArgument(const std::string& argument) const {
    const std::string flag = argument.substr(0, argument.find('='));
    std::string fault = fmt::format("unexpected argument '{}'", argument);
    if (const std::string owner = ownerOf(flag); flag.starts_with('-') && !owner.empty())
      fault = fmt::format("{} goes after `ingot {}`", flag, owner);
    else if (argument.starts_with('-'))
      fault = fmt::format("unknown flag '{}'", flag);
    throw InputError(fmt::format("{}; see `{}`", fault, helpCommand()));
  }

  /// `origin` starts a message about a bad value.
  void apply(const Flag& flag, const std::vector<std::string>& values, std::string_view origin) {
    for (const std::string& value : values) {
      arguments_.push_back({flag.name, value});
      try {
        flag.set(value);
      } catch (const InputError& error) {
        const bool isSwitchedOn = flag.arity == Arity::none && value == "true";
        throw InputError(fmt::format("{}{}{} {}", origin, flag.name,
                                     isSwitchedOn ? "" : fmt::format(" '{}'", value),
                                     error.what()));
      }
    }
  }

  /// One file can describe a run to all commands, so each passes over the flags of the others.
  void applyConfig(Command& command, const CLI::App& parser) {
    const std::map<std::string, ConfigEntry> entries = readConfig(configFile_);
    const std::string origin = fmt::format("in '{}': ", configFile_);
    for (const auto& [name, entry] : entries) {
      if (!findFlag(command, name) && ownerOf(name).empty())
        throw InputError(fmt::format("{}unknown key '{}'; keys are flags without their dashes, and "
                                     "a model's sizes go in set = [\"layers=2\"]",
                                     origin, entry.key));
    }
    for (const FlagGroup& group : command.flags()) {
      for (const Flag& flag : group.flags) {
        const auto found =
            entries.find(entries.contains(flag.yieldsTo) ? flag.yieldsTo : flag.name);
        if (found == entries.end() || entries.contains(flag.ignoredBeside) ||
            (flag.arity != Arity::repeated && parser.count(flag.name) > 0))
          continue;
        const auto& [key, values, isBoolean] = found->second;
        if (isBoolean && flag.arity != Arity::none && flag.arity != Arity::optional)
          throw InputError(
              fmt::format("{}'{}' takes {}, and is no switch", origin, key, flag.placeholder));
        if (values.size() != 1 && (flag.arity == Arity::one || flag.arity == Arity::none))
          throw InputError(fmt::format("{}'{}' takes one value, not a list", origin, key));
        apply(flag, values, origin);
      }
    }
  }

  /// Either subcommands, or a tool that is one command.
  std::span<const NamedCommand> commands_;
  const NamedCommand* tool_ = nullptr;
  std::span<const std::string> compilerFlags_;
  CLI::App app_;
  std::vector<Argument> arguments_;
  std::string configFile_;
  Flag configFlag_ = {"--config", "FILE.toml", "Flags from a file; the command line overrides them",
                      text(configFile_)};
};

} // namespace

const Command* parseCommandLine(int argc, const char* const* argv,
                                std::span<const NamedCommand> commands) {
  return Parser(commands).parse(argc, argv);
}

const Command* parseCommandLine(int argc, const char* const* argv, const NamedCommand& tool,
                                std::span<const std::string> compilerFlags) {
  return Parser(tool, compilerFlags).parse(argc, argv);
}

} // namespace ingot::cli
