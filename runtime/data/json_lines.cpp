#include "runtime/data/json_lines.h"

#include "runtime/refuse.h"
#include "runtime/text/json.h"
#include "runtime/text/text_reader.h"

#include <algorithm>

namespace ingot {

namespace {

using Json = nlohmann::json;

/// Lines end in LF, CRLF or CR, none of which JSON allows within a string.
void forEachLine(const std::filesystem::path& path,
                 const std::function<void(const std::string& line, int64_t number)>& onLine) {
  TextReader reader(path);
  std::string line;
  int64_t number = 1;
  char lastBreak = 0;
  for (std::string_view part = reader.next(); !part.empty(); part = reader.next()) {
    while (!part.empty()) {
      const size_t length =
          std::ranges::find_if(part, [](char byte) { return byte == '\n' || byte == '\r'; }) -
          part.begin();
      line += part.substr(0, length);
      if (length == part.size())
        break;
      if (!line.empty() || lastBreak != '\r' || part[length] != '\n')
        onLine(line, number++);
      lastBreak = part[length];
      line.clear();
      part.remove_prefix(length + 1);
    }
  }
  onLine(line, number);
}

Json parseObject(const std::string& line) {
  Json record;
  try {
    record = parseJson(line);
  } catch (const InputError& error) {
    // The parser saw one line, so of its position only the column is right.
    const std::string_view reason = error.what();
    const size_t column = reason.find("column");
    refuse("{}; each line must be one whole JSON object",
           reason.substr(column == std::string_view::npos ? 0 : column));
  }
  if (!record.is_object())
    refuse("it is a JSON {}; each line must be one object", record.type_name());
  return record;
}

std::string_view stringOf(const Json& record, const char* key) {
  const Json& value = member(record, key);
  if (!value.is_string())
    refuse("\"{}\" must be a string, not {}", key, value.type_name());
  return value.get_ref<const std::string&>();
}

std::string listKeys(const Json& record) {
  constexpr int kMostKeys = 8;
  std::string keys;
  int count = 0;
  for (auto item = record.begin(); item != record.end() && count < kMostKeys; ++item, ++count)
    keys += fmt::format("{}{}", keys.empty() ? "" : ", ", Json(item.key()).dump());
  return keys.empty() ? "no keys" : keys;
}

} // namespace

void readJsonLines(
    const std::filesystem::path& path,
    const std::function<void(std::string_view prompt, std::string_view text)>& onRecord) {
  forEachLine(path, [&](const std::string& line, int64_t number) {
    if (line.find_first_not_of(" \t") == std::string::npos)
      return;
    try {
      const Json record = parseObject(line);
      if (!member(record, "prompt").is_null() && !member(record, "completion").is_null())
        onRecord(stringOf(record, "prompt"), stringOf(record, "completion"));
      else if (record.contains("text"))
        onRecord({}, stringOf(record, "text"));
      else
        refuse(
            R"(it needs the string "text", or the strings "prompt" and "completion", and has {})",
            listKeys(record));
    } catch (const InputError& error) {
      refuse("'{}' line {}: {}", path.c_str(), number, error.what());
    }
  });
}

} // namespace ingot
