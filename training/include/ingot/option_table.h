// Options as text. One table gives each its name, parser and help; the command line, `--config`,
// `--help` and the settings that a run records all follow from that table.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot {

/// Bits of `Option::commands`. `run` is `ingot-run`, and `dump` is `ingot compile FILE.mlir`.
struct Command {
  enum : unsigned {
    train = 1U << 0U,
    eval = 1U << 1U,
    plan = 1U << 2U,
    compile = 1U << 3U,
    generate = 1U << 4U,
    exportModel = 1U << 5U,
    tokenize = 1U << 6U,
    inspect = 1U << 7U,
    blame = 1U << 8U,
    doctor = 1U << 9U,
    report = 1U << 10U,
    run = 1U << 11U,
    dump = 1U << 12U,
    chat = 1U << 13U,
    training = train | run,
    generating = generate | chat,
    compiling = train | eval | plan | compile | generating | doctor,
  };
};

/// Bits of `Option::recorded`: which metadata keeps the option, under "run.NAME".
struct Recorded {
  enum : unsigned {
    /// A run's checkpoints, for `--resume`.
    inCheckpoint = 1,
    /// A program of `ingot compile`, as the default of `ingot-run`.
    inProgram = 2,
    /// Every program and its checkpoints, so that all commands round as the run did.
    withModel = 4,
  };
};

enum class Arity : uint8_t {
  /// A switch. The parser gets "true", or what a configuration file says.
  none,
  /// One value; the last one given wins.
  one,
  /// One value at a time. All count, those of a configuration file first.
  repeated,
  /// One value at a time. All count, and replace those of a configuration file.
  several,
  /// Several values in a row.
  list,
  /// A value that may be left out, and is then empty.
  optional,
};

/// What a path is for. The uses from `folder` on are outputs, and those from `log` on are files.
enum class PathUse : uint8_t {
  none,
  input,
  data,
  folder,
  emptyFolder,
  runFolder,
  replay,
  log,
  program,
  report,
  tokenFile,
  trace,
};

/// Reads and writes one member as text. It holds a reference to the member.
struct Binding {
  using Values = std::vector<std::string>;

  /// What stands for the value in the help: "N", "FILE".
  std::string placeholder;
  /// Throws an InputError whose message follows the option's name and value: "must be on or off".
  std::function<void(const std::string& text)> parse;
  /// Values that `parse` reads back exactly; none if the member is unset.
  std::function<Values()> print;
  Arity arity = Arity::one;
  PathUse use = PathUse::none;
};

struct Option {
  /// "--steps". A name without a dash, such as "PROGRAM", is a positional argument.
  std::string name;
  Binding value;
  unsigned commands = 0;
  /// `--help` adds the default, unless this text names one.
  std::string help;
  unsigned recorded = 0;
  /// The heading in `--help`.
  std::string group = {};
};

struct OptionTable : std::vector<Option> {
  void add(const std::string& group, std::vector<Option> options);
  /// Throws an InputError for an output that cannot be written, would replace a file of another
  /// kind, or is a path that another option names.
  void checkOutputs() const;
};

/// The parsers of the table.
namespace bindings {

inline constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();

uint64_t parseWhole(std::string_view text, uint64_t least, uint64_t most);
/// In [least, bound).
double parseReal(std::string_view text, double least, double bound);
/// The position of `text` among `choices`.
size_t parseChoice(std::string_view text, std::span<const std::string_view> choices);
std::string parseText(const std::string& text);
std::string printReal(double number);

template <class Member> Binding whole(Member& member, uint64_t least, uint64_t most = kMaxCount) {
  return {"N", [=, &member](const std::string& text) { member = parseWhole(text, least, most); },
          [&member] {
            const std::optional<uint64_t> number = member;
            return number ? Binding::Values{std::to_string(*number)} : Binding::Values();
          }};
}

/// Numbers end up in f32, so by default they must fit one.
template <class Member>
Binding real(Member& member, double least, double bound = std::numeric_limits<float>::max()) {
  return {"X", [=, &member](const std::string& text) { member = parseReal(text, least, bound); },
          [&member] {
            const std::optional<double> number = member;
            return number ? Binding::Values{printReal(*number)} : Binding::Values();
          }};
}

/// A string or a path. Refuses empty text, which would pass for an option not given.
template <class Member>
Binding text(Member& member, std::string placeholder, PathUse use = PathUse::none) {
  return {std::move(placeholder), [&member](const std::string& text) { member = parseText(text); },
          [&member] { return member.empty() ? Binding::Values() : Binding::Values{member}; },
          Arity::one, use};
}

/// A vector of strings or paths, to which each value is added.
template <class Member>
Binding texts(Member& member, std::string placeholder, Arity arity, PathUse use = PathUse::none) {
  return {std::move(placeholder), [&member](const std::string& text) { member.emplace_back(text); },
          [&member] { return Binding::Values(member.begin(), member.end()); }, arity, use};
}

/// `values[i]` is spelled `names[i]`. A value's later spellings are accepted, and never shown.
template <class Member>
Binding oneOf(Member& member, const std::vector<std::string_view>& names,
              const std::vector<Member>& values, Arity arity = Arity::one) {
  std::string placeholder;
  for (auto value = values.begin(); value != values.end(); ++value)
    if (std::find(values.begin(), value, *value) == value)
      placeholder.append(placeholder.empty() ? "" : "|").append(names[value - values.begin()]);
  return {placeholder,
          [=, &member](const std::string& text) { member = values[parseChoice(text, names)]; },
          [=, &member] {
            const size_t i = std::find(values.begin(), values.end(), member) - values.begin();
            return i < names.size() ? Binding::Values{std::string(names[i])} : Binding::Values();
          },
          arity};
}

/// A switch that gives the member the value `whenOn`.
Binding toggle(bool& member, bool whenOn = true);
/// "2GiB", "1.5GB" or a plain number of bytes.
Binding bytes(uint64_t& member, bool mayBeZero = false);

} // namespace bindings

} // namespace ingot
