#include "training/data/json_records.h"

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "training/data/data_file.h"

#include <algorithm>
#include <istream>

namespace ingot {

namespace {

using Json = nlohmann::ordered_json;

/// Takes the parser's events, and builds one record at a time.
class RecordBuilder : public nlohmann::json_sax<Json> {
public:
  /// `onRecord` says whether to go on.
  RecordBuilder(std::function<void()> onStart, std::function<bool(Json&)> onRecord)
      : onStart_(std::move(onStart)), onRecord_(std::move(onRecord)) {}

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
    // A lookup is a linear search, so a large object is not searched for a repeated key.
    constexpr size_t kMostSearched = 256;
    auto& members = open_.back()->get_ref<Json::object_t&>();
    slot_ = members.size() < kMostSearched ? &members[name]
                                           : &members.emplace_back(std::move(name), nullptr).second;
    return true;
  }
  bool start_object(size_t /*size*/) override {
    if (!open_.empty())
      return add(Json::object()) && descend();
    onStart_();
    record_ = Json::object();
    slot_ = &record_;
    return descend();
  }
  bool end_object() override {
    open_.pop_back();
    return !open_.empty() || onRecord_(record_);
  }
  bool start_array(size_t /*size*/) override {
    if (open_.empty() && !std::exchange(isInList_, true))
      return true;
    return add(Json::array()) && descend();
  }
  bool end_array() override {
    if (open_.empty())
      isInList_ = false;
    else
      open_.pop_back();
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
    if (open_.empty()) {
      fault_ = fmt::format("it is a JSON {}; each record must be an object", value.type_name());
      return false;
    }
    if (open_.back()->is_array())
      slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(value);
    return true;
  }
  bool descend() {
    open_.push_back(slot_);
    if (std::ssize(open_) > kMaxJsonDepth)
      fault_ = fmt::format("its lists and objects nest deeper than the limit of {}", kMaxJsonDepth);
    return fault_.empty();
  }

  std::function<void()> onStart_;
  std::function<bool(Json&)> onRecord_;
  Json record_;
  /// The lists and objects that have not ended, from the record inwards, and the latest value.
  std::vector<Json*> open_;
  Json* slot_ = nullptr;
  bool isInList_ = false;
  std::string fault_;
};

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

  /// That of the last character that was read.
  const Place& place() {
    place_.pass({eback(), gptr()});
    setg(gptr(), gptr(), egptr());
    return place_;
  }

  double progress() const { return text_.progress(); }

protected:
  int underflow() override {
    place();
    part_ = text_.next();
    setg(part_.data(), part_.data(), part_.data() + part_.size());
    return part_.empty() ? traits_type::eof() : traits_type::to_int_type(part_.front());
  }

private:
  DataText text_;
  std::string part_;
  /// That of the character before `eback()`.
  Place place_;
};

} // namespace

void readJsonRecords(const std::filesystem::path& path, const OnRecord& onRecord) {
  TextBuffer text(path);
  int64_t line = 0;
  RecordBuilder builder(
      [&] { line = text.place().line; },
      [&](Json& record) { return onRecord({std::move(record), line, text.progress()}); });
  std::istream stream(&text);
  bool goesOn = true;
  while (goesOn && text.skipSpace())
    goesOn = Json::sax_parse(stream, &builder, Json::input_format_t::json, /*strict=*/false);
  if (!builder.fault().empty())
    refuse("'{}' line {}, column {}: {}", path.c_str(), text.place().line, text.place().column,
           builder.fault());
}

FirstRecord firstRecordOf(std::string_view start) {
  RecordBuilder builder([] {}, [](const Json&) { return false; });
  Json::sax_parse(start, &builder, Json::input_format_t::json, /*strict=*/false);
  const Json& record = builder.record();
  // A tokenizer's vocabulary has these keys too, with numbers.
  const bool isUsable = std::ranges::any_of(
      std::array{"text", "prompt", "completion", "messages", "conversations", "instruction"},
      [&](const char* key) { return record.contains(key) && !record[key].is_number(); });
  if (isUsable)
    return FirstRecord::usable;
  return record.empty() ? FirstRecord::none : FirstRecord::foreign;
}

} // namespace ingot
