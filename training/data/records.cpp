#include "training/data/records.h"

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "training/data/data_file.h"

#include <algorithm>
#include <istream>

namespace ingot {

namespace {

using Json = nlohmann::json;

/// Takes the parser's events, and builds one record at a time. Of a record's lists and objects it
/// keeps only the type.
class RecordBuilder : public nlohmann::json_sax<Json> {
public:
  /// `onRecord` says whether to go on.
  explicit RecordBuilder(std::function<bool(const Json&)> onRecord)
      : onRecord_(std::move(onRecord)) {}

  /// The record, as far as it was read.
  const Json& record() const { return record_; }
  /// Why the parser stopped, if that was for a mistake.
  const std::string& fault() const { return fault_; }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool key(string_t& name) override {
    if (depth_ == 1)
      field_ = &record_[name];
    return true;
  }
  bool start_object(size_t /*size*/) override {
    if (depth_ > 0)
      return add(Json::object()) && descend();
    record_ = Json::object();
    return descend();
  }
  bool end_object() override { return --depth_ > 0 || onRecord_(record_); }
  bool start_array(size_t /*size*/) override {
    if (depth_ == 0 && !std::exchange(isInList_, true))
      return true;
    return add(Json::array()) && descend();
  }
  bool end_array() override {
    if (depth_ == 0)
      isInList_ = false;
    else
      --depth_;
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    // The parser starts afresh at each record, so its line and column are not the file's.
    const std::string_view reason = reasonOf(error);
    fault_ = reason.substr(reason.starts_with("parse error at") ? reason.find(": ") + 2 : 0);
    return false;
  }

private:
  bool add(Json value) {
    if (depth_ == 0)
      fault_ = fmt::format("it is a JSON {}; each record must be an object", value.type_name());
    else if (depth_ == 1)
      *field_ = std::move(value);
    return depth_ > 0;
  }
  bool descend() {
    if (++depth_ > kMaxJsonDepth)
      fault_ = fmt::format("its lists and objects nest deeper than the limit of {}", kMaxJsonDepth);
    return depth_ <= kMaxJsonDepth;
  }

  std::function<bool(const Json&)> onRecord_;
  Json record_;
  Json* field_ = nullptr;
  /// The depth of nesting within the record.
  int64_t depth_ = 0;
  bool isInList_ = false;
  std::string fault_;
};

/// Feeds a file's text to the parser, and tracks the parser's line and column.
class TextBuffer : public std::streambuf {
public:
  explicit TextBuffer(const std::filesystem::path& path) : text_(path) {}

  /// False at the end of the file.
  bool skipSpace() {
    int next = sgetc();
    while (next == ' ' || next == '\t' || next == '\r' || next == '\n')
      next = snextc();
    return next != traits_type::eof();
  }

  /// The line and column of the last character that was read.
  std::string place() const {
    Place place = start_;
    place.pass({eback(), gptr()});
    return fmt::format("line {}, column {}", place.line, place.column);
  }

protected:
  int underflow() override {
    start_.pass(part_);
    part_ = text_.next();
    setg(part_.data(), part_.data(), part_.data() + part_.size());
    return part_.empty() ? traits_type::eof() : traits_type::to_int_type(part_.front());
  }

private:
  /// A line ends in LF, CRLF or CR, and that ending is part of the line.
  struct Place {
    void pass(std::string_view text) {
      for (const char byte : text) {
        const bool startsLine = last == '\n' || (last == '\r' && byte != '\n');
        line += startsLine ? 1 : 0;
        column = startsLine ? 1 : column + 1;
        last = byte;
      }
    }

    int64_t line = 1;
    int64_t column = 0;
    char last = 0;
  };

  DataText text_;
  std::string part_;
  Place start_;
};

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

void deliver(const Json& record, const OnRecord& onRecord) {
  if (!member(record, "prompt").is_null() && !member(record, "completion").is_null())
    onRecord(stringOf(record, "prompt"), stringOf(record, "completion"));
  else if (record.contains("text"))
    onRecord({}, stringOf(record, "text"));
  else
    refuse(R"(it needs the string "text", or the strings "prompt" and "completion", and has {})",
           listKeys(record));
}

} // namespace

void readRecords(const std::filesystem::path& path, const OnRecord& onRecord) {
  TextBuffer text(path);
  const auto refuseHere = [&](std::string_view reason) {
    refuse("'{}' {}: {}", path.c_str(), text.place(), reason);
  };
  RecordBuilder builder([&](const Json& record) {
    try {
      deliver(record, onRecord);
    } catch (const InputError& error) {
      refuseHere(error.what());
    }
    return true;
  });
  std::istream stream(&text);
  while (text.skipSpace()) {
    if (!Json::sax_parse(stream, &builder, Json::input_format_t::json, /*strict=*/false))
      refuseHere(builder.fault());
  }
}

FirstRecord firstRecordOf(std::string_view start) {
  RecordBuilder builder([](const Json&) { return false; });
  Json::sax_parse(start, &builder, Json::input_format_t::json, /*strict=*/false);
  const Json& record = builder.record();
  // A tokenizer's vocabulary has these keys too, with numbers.
  const bool isUsable = std::ranges::any_of(
      std::array{"text", "prompt", "completion", "messages"},
      [&](const char* key) { return record.contains(key) && !record[key].is_number(); });
  if (isUsable)
    return FirstRecord::usable;
  return record.empty() ? FirstRecord::none : FirstRecord::foreign;
}

} // namespace ingot
