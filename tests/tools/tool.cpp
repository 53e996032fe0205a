#include "tests/tools/tool.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <sstream>

namespace ingot::test {

namespace {

int runShell(std::string command) {
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> arguments = {shell.data(), flag.data(), command.data(), nullptr};
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, shell.c_str(), nullptr, nullptr, arguments.data(), environ) != 0 ||
      waitpid(child, &status, 0) != child)
    throw std::runtime_error("cannot run " + command);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

} // namespace

std::string commandFor(const std::string& arguments) {
  return fmt::format("'{}'/{}{}", INGOT_TOOLS, arguments.starts_with("ingot-run") ? "" : "ingot ",
                     arguments);
}

Numbers parseNumbers(std::string_view json) {
  const nlohmann::json object = nlohmann::json::parse(json);
  Numbers numbers;
  for (const auto& [key, value] : object.items()) {
    if (value.is_number())
      numbers[key] = value;
    else if (value.is_boolean())
      numbers[key] = value.get<bool>() ? 1 : 0;
    else if (value.is_null())
      numbers[key] = NAN;
  }
  return numbers;
}

std::string parseString(std::string_view json, const std::string& key) {
  return nlohmann::json::parse(json).at(key);
}

ToolTest::ToolTest() {
  std::string text;
  while (text.size() < 2000)
    text += "abcdefghi\n";
  folder.write("text.txt", text);
}

Outcome ToolTest::run(const std::string& arguments) const {
  return shell("exec " + commandFor(arguments));
}

Outcome ToolTest::shell(const std::string& command) const {
  const int status = runShell(fmt::format("cd '{}' && export TERM=xterm && exec >.out 2>.err && {}",
                                          folder.path().c_str(), command));
  return {status, folder.read(".out"), folder.read(".err")};
}

Outcome ToolTest::succeed(const std::string& arguments) const {
  Outcome outcome = run(arguments);
  EXPECT_EQ(outcome.status, 0) << "ingot " << arguments << "\n" << outcome.err;
  return outcome;
}

std::string ToolTest::runOnTerminal(const std::string& arguments, int columns) const {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  const winsize size = {.ws_row = 24, .ws_col = static_cast<uint16_t>(columns)};
  if (terminal < 0 || unlockpt(terminal) != 0 || ioctl(terminal, TIOCSWINSZ, &size) != 0)
    throw std::runtime_error("cannot open a pseudo-terminal");
  succeed(fmt::format("{} 2>{}", arguments, ptsname(terminal)));
  std::string shown;
  for (char byte = 0; read(terminal, &byte, 1) == 1;)
    shown += byte;
  close(terminal);
  return shown;
}

void ToolTest::expectRefused(const std::string& arguments, const std::string& message) const {
  SCOPED_TRACE("ingot " + arguments);
  const Outcome outcome = run(arguments);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, testing::HasSubstr(message));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
}

std::vector<Numbers> ToolTest::readLog(std::string_view name) const {
  std::vector<Numbers> lines;
  std::istringstream log(folder.read(name));
  for (std::string line; std::getline(log, line);)
    lines.push_back(parseNumbers(line));
  return lines;
}

std::vector<Numbers> ToolTest::readResults(std::string_view log) const {
  std::vector<Numbers> lines = readLog(log);
  for (Numbers& line : lines)
    line.erase("step_ms");
  return lines;
}

} // namespace ingot::test
