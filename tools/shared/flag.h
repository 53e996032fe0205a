// Flags as plain descriptions, so that each lives beside the code that uses it, and only
// command_line.cpp needs the parser.
#pragma once

#include <ingot/error.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::cli {

/// Takes a flag's value. For a bad one it throws an InputError that goes on from the flag's name
/// and value: "must be on or off".
using Setter = std::function<void(const std::string& value)>;

enum class Arity : uint8_t {
  /// A switch. Its setter gets "true", or what a configuration file says.
  none,
  /// One value; the last given wins.
  one,
  /// One value at a time. All count, those of a configuration file first.
  repeated,
  /// One value at a time. All count, and replace those of a configuration file.
  several,
  /// Several values in a row.
  list,
  /// A value that may be left out, and is then empty. All count.
  optional,
};

/// What a flag has the command write. See outputs.h.
struct FlagOutput {
  /// Empty unless the flag is given.
  const std::string* path = nullptr;
  /// Throws an InputError if it cannot be written, or must not be.
  std::function<void(const std::filesystem::path&)> check = {};
  bool isFolder = false;
};

struct Flag {
  /// Without a dash, such as "PROGRAM", it is an argument that is known by its position.
  std::string name;
  /// What stands for the value in the help: "N", "FILE".
  std::string placeholder;
  /// A flag without help is not listed.
  std::string help;
  Setter set;
  Arity arity = Arity::one;
  FlagOutput output = {};
  /// Another flag, whose value in a configuration file takes the place of this one's there.
  std::string yieldsTo = {};
  /// Another flag, beside which this one means something else in such a file.
  std::string ignoredBeside = {};
};

/// Flags under one heading of the help. They refer to the object that they fill in.
struct FlagGroup {
  std::string title;
  std::vector<Flag> flags;
};

inline constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();

uint64_t parseWhole(std::string_view text, uint64_t least, uint64_t most);
/// In [least, bound).
double parseReal(std::string_view text, double least, double bound);
/// "2GiB", "1.5GB" or a plain number of bytes.
uint64_t parseBytes(std::string_view text);
/// The position of `text` among `choices`.
size_t parseChoice(std::string_view text, const std::vector<std::string_view>& choices);

template <class Target> Setter whole(Target& target, uint64_t least, uint64_t most = kMaxCount) {
  return
      [&target, least, most](const std::string& text) { target = parseWhole(text, least, most); };
}

/// Numbers end up in f32, so by default they must fit one.
template <class Target>
Setter real(Target& target, double least, double bound = std::numeric_limits<float>::max()) {
  return
      [&target, least, bound](const std::string& text) { target = parseReal(text, least, bound); };
}

/// Refuses empty text, which would pass for a flag not given.
Setter text(std::string& target);
Setter toggle(bool& target);
Flag tokenizerFlag(std::string& path);

} // namespace ingot::cli
