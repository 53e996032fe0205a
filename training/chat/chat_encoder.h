// Turns a data set's record of a chat into ids, and says which of them are learnt.
#pragma once

#include <ingot/chat.h>
#include <nlohmann/json.hpp>

#include <cstdint>
#include <memory>
#include <vector>

namespace ingot {

/// A template's `tojson` writes an object's keys in the order of the record.
using OrderedJson = nlohmann::ordered_json;

/// Whether the record has `messages`, ShareGPT's `conversations`, Alpaca's `instruction` and
/// `output`, or a `prompt` and a `completion` that are lists of messages. As in TRL, a `prompt` and
/// a `completion` that are strings win over all of those, and a string `text` wins over Alpaca's.
bool isChat(const OrderedJson& record);

/// Threads may share one, and copies are cheap.
class ChatEncoder {
public:
  /// Parses the tokenizer's chat templates. Throws an InputError if it has none.
  explicit ChatEncoder(const Tokenizer& tokenizer);

  /// The ids are complete: the template writes any token that begins or ends a text. Throws an
  /// InputError with the cause, which names no file.
  EncodedChat encode(const OrderedJson& record) const;
  /// As in ChatFormat.
  std::string render(const OrderedJson& record, bool promptsReply) const;
  std::vector<int32_t> prompt(const OrderedJson& record) const;

  /// The token that ends a reply or, where none does, the text that follows one.
  std::optional<int32_t> endOfTurn() const;
  const std::string& endText() const;

private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

} // namespace ingot
