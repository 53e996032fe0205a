#include "training/data/documents.h"

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"
#include "training/data/encode.h"
#include "training/data/json_records.h"
#include "training/data/ordered_tasks.h"
#include "training/data/parquet_records.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace ingot {

namespace {

/// A task encodes about so much text.
constexpr size_t kTaskBytes = 1 << 16;

struct Key {
  std::string_view name;
  /// Keys of one kind make a record together. Those of kind 0 may go with any chat.
  int kind;
};

constexpr std::array<Key, 11> kKeys = {{{"text", 1},
                                        {"prompt", 2},
                                        {"completion", 2},
                                        {"messages", 3},
                                        {"conversations", 4},
                                        {"instruction", 5},
                                        {"input", 5},
                                        {"output", 5},
                                        {"history", 5},
                                        {"system", 0},
                                        {"tools", 0}}};

/// The kind of record that the named columns make, or 0.
int kindOf(const Columns& columns) {
  const Key* chosen = nullptr;
  for (const auto& [name, column] : columns) {
    const auto* key = std::ranges::find(kKeys, name, &Key::name);
    if (key == kKeys.end()) {
      std::array<std::string_view, kKeys.size()> names;
      std::ranges::transform(kKeys, names.begin(), &Key::name);
      refuse("--columns {}={}: before the = must stand one of {}", name, column,
             fmt::format("{}", fmt::join(names, ", ")));
    }
    if (chosen && key->kind != 0 && key->kind != chosen->kind)
      refuse("--columns names both {} and {}, which make no record together", chosen->name, name);
    chosen = key->kind == 0 ? chosen : key;
  }
  return chosen ? chosen->kind : 0;
}

std::string listKeys(const OrderedJson& record) {
  constexpr int kMostKeys = 8;
  std::vector<std::string> keys;
  for (auto item = record.begin(); item != record.end() && keys.size() < kMostKeys; ++item)
    keys.push_back(OrderedJson(item.key()).dump() + (item->is_null() ? " (null)" : ""));
  return keys.empty() ? "no keys" : fmt::format("{}", fmt::join(keys, ", "));
}

/// Gives the named columns their keys, and leaves out those that would make another kind of record.
void rename(OrderedJson& record, const Columns& columns) {
  if (columns.empty())
    return;
  OrderedJson named;
  for (const auto& [key, column] : columns) {
    if (!record.contains(column))
      refuse("it lacks \"{}\", which --columns names, and has {}", column, listKeys(record));
    named[key] = record[column];
  }
  for (const auto& [key, column] : columns)
    record.erase(column);
  if (const int kind = kindOf(columns); kind != 0) {
    for (const Key& key : kKeys) {
      if (key.kind != 0 && key.kind != kind)
        record.erase(std::string(key.name));
    }
  }
  record.update(named);
}

std::string placeOf(const DataFile& file, int64_t number) {
  return fmt::format("'{}' {} {}", file.path.c_str(), file.isParquet ? "row" : "line", number);
}

template <class Body> auto withPlace(const DataFile& file, const Record& record, const Body& body) {
  try {
    return body();
  } catch (const InputError& error) {
    refuse("{}: {}", placeOf(file, record.number), error.what());
  }
}

void readRecords(const DataFile& file, const Columns& columns, const OnRecord& onRecord) {
  kindOf(columns);
  (file.isParquet ? readParquetRecords : readJsonRecords)(file.path, [&](Record&& record) {
    withPlace(file, record, [&] { rename(record.fields, columns); });
    return onRecord(std::move(record));
  });
}

size_t bytesOf(const OrderedJson& value) {
  size_t bytes =
      sizeof value + (value.is_string() ? value.get_ref<const std::string&>().size() : 0);
  if (value.is_structured()) {
    for (const OrderedJson& item : value)
      bytes += bytesOf(item);
  }
  return bytes;
}

std::string_view stringOf(const OrderedJson& record, const char* key) {
  const OrderedJson& value = record.at(key);
  if (!value.is_string())
    refuse("\"{}\" must be a string, not {}", key, value.type_name());
  return value.get_ref<const std::string&>();
}

/// Prompt and completion are encoded separately, so the model learns from the ids that a prompt
/// alone gives.
EncodedDocument encodePlain(const OrderedJson& record, const Tokenizer* tokenizer,
                            const Columns& columns) {
  if (columns.contains("system") || columns.contains("tools"))
    refuse("it is no chat, so it has no place for the system or the tools of --columns; "
           "instruction=COLUMN output=COLUMN make a chat");
  const auto has = [&](const char* key) { return record.contains(key) && !record[key].is_null(); };
  EncodedDocument document;
  if (has("prompt") && has("completion")) {
    document.ids = encodeText(stringOf(record, "prompt"), tokenizer);
    document.prompt = std::ssize(document.ids);
    std::ranges::copy(
        encodeText(stringOf(record, "completion"), tokenizer, /*continues=*/document.prompt > 0),
        std::back_inserter(document.ids));
  } else if (record.contains("text")) {
    document.ids = encodeText(stringOf(record, "text"), tokenizer);
  } else {
    refuse(R"(it needs "text", "prompt" and "completion", "messages", "conversations", or )"
           R"("instruction" and "output", and has {}; --columns KEY=COLUMN names others)",
           listKeys(record));
  }
  return document;
}

} // namespace

void encodeRecords(const DataFile& file, const Tokenizer* tokenizer, const TokenizeOptions& options,
                   const std::function<void(EncodedDocument&, double progress)>& onDocument) {
  struct Encoded {
    std::vector<std::pair<EncodedDocument, double>> documents;
    /// The handler expects the caller's thread.
    std::vector<std::string> warnings;
  };
  // Only a file with a chat needs a chat template.
  std::optional<ChatEncoder> chats;
  OrderedTasks<Encoded> tasks(options.threads, [&](Encoded&& done) {
    std::ranges::for_each(done.warnings, warn);
    for (auto& [document, progress] : done.documents)
      onDocument(document, progress);
  });

  std::vector<Record> pending;
  size_t bytes = 0;
  const auto submit = [&] {
    bytes = 0;
    tasks.add([&, records = std::exchange(pending, {})] {
      Encoded done;
      const HeldWarnings held(done.warnings);
      for (const Record& record : records) {
        const auto encode = [&] {
          return isChat(record.fields) ? EncodedDocument{chats->encode(record.fields)}
                                       : encodePlain(record.fields, tokenizer, options.columns);
        };
        done.documents.emplace_back(withPlace(file, record, encode), record.progress);
      }
      return done;
    });
  };
  const auto prepareChats = [&] {
    if (!tokenizer)
      refuse("it is a chat, which needs a tokenizer with a chat template; give --model DIR or "
             "--tokenizer");
    chats.emplace(*tokenizer);
  };

  std::exception_ptr failure;
  try {
    readRecords(file, options.columns, [&](Record&& record) {
      if (!chats && isChat(record.fields))
        withPlace(file, record, prepareChats);
      bytes += bytesOf(pending.emplace_back(std::move(record)).fields);
      if (bytes >= kTaskBytes)
        submit();
      return true;
    });
  } catch (const InputError&) {
    // A mistake in an earlier record comes first.
    failure = std::current_exception();
  }
  submit();
  tasks.finish();
  if (failure)
    std::rethrow_exception(failure);
}

std::string placeOfChat(std::span<const DataFile> files, const TokenizeOptions& options,
                        int64_t index) {
  std::string place;
  for (const DataFile& file : files) {
    readRecords(file, options.columns, [&](const Record& record) {
      if (isChat(record.fields) && index-- == 0)
        place = placeOf(file, record.number);
      return place.empty();
    });
    if (!place.empty())
      break;
  }
  return place;
}

} // namespace ingot
