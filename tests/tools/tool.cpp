#include "tests/tools/tool.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <ingot/checkpoint.h>
#include <nlohmann/json.hpp>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <sstream>

namespace ingot::test {

std::string commandFor(const std::string& arguments) {
  return fmt::format("'{}'/{}{}", INGOT_TOOLS, arguments.starts_with("ingot-") ? "" : "ingot ",
                     arguments);
}

std::string withFaultyDisk(std::string_view variables) {
  return fmt::format("export LD_PRELOAD='{}' ASAN_OPTIONS=verify_asan_link_order=0 {} && ",
                     INGOT_FAULTY_DISK, variables);
}

std::string onFullDisk(std::string_view path, int bytes) {
  return withFaultyDisk(fmt::format("FULL_PATH=$(pwd -P)/{} FULL_AFTER={}", path, bytes));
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
  const int status = Process(inFolder(command, "")).wait();
  return {status, folder.read(".out"), folder.read(".err")};
}

Process ToolTest::start(const std::string& arguments) const {
  return startShell("exec " + commandFor(arguments));
}

Process ToolTest::startShell(const std::string& command) const {
  folder.write(".started.out", "");
  return Process(inFolder(command, ".started"));
}

std::string ToolTest::inFolder(const std::string& command, std::string_view stem) const {
  return fmt::format("cd '{0}' && export TERM=xterm && exec </dev/null >{1}.out 2>{1}.err && {2}",
                     folder.path().c_str(), stem, command);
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
  std::vector<Numbers> lines = readWholeLog(name);
  if (!lines.empty() && lines.front().at("step") == 0)
    lines.erase(lines.begin());
  return lines;
}

std::vector<Numbers> ToolTest::readWholeLog(std::string_view name) const {
  std::vector<Numbers> lines;
  std::istringstream log(folder.read(name));
  for (std::string line; std::getline(log, line);)
    lines.push_back(parseNumbers(line));
  return lines;
}

std::vector<Numbers> ToolTest::readResults(std::string_view log) const {
  std::vector<Numbers> lines = readLog(log);
  for (Numbers& line : lines) {
    line.erase("step_ms");
    // The norm of a skipped step would differ from itself.
    std::erase_if(line, [](const auto& field) { return std::isnan(field.second); });
  }
  return lines;
}

std::vector<std::filesystem::path> ToolTest::tensorFiles(std::string_view run) const {
  std::vector<std::filesystem::path> files;
  for (const auto& file :
       std::filesystem::directory_iterator(describeCheckpoint(folder / run).path)) {
    if (file.path().extension() == ".safetensors")
      files.push_back(file.path());
  }
  if (files.empty())
    throw std::runtime_error("a checkpoint without tensors");
  std::ranges::sort(files);
  return files;
}

std::map<std::string, std::string> ToolTest::readTensors(std::string_view run) const {
  std::map<std::string, std::string> tensors;
  for (const std::filesystem::path& file : tensorFiles(run)) {
    const std::string bytes = folder.read(file.string());
    uint64_t headerBytes = 0;
    std::memcpy(&headerBytes, bytes.data(), sizeof headerBytes);
    const auto header = nlohmann::json::parse(bytes.substr(sizeof headerBytes, headerBytes));
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__")
        continue;
      const std::pair<size_t, size_t> range = entry.at("data_offsets");
      tensors[name] =
          bytes.substr(sizeof headerBytes + headerBytes + range.first, range.second - range.first);
    }
  }
  return tensors;
}

} // namespace ingot::test
