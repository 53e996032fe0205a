// The spellings of a chat in data sets, and the one form that templates take.
#pragma once

#include "training/chat/chat_encoder.h"

namespace ingot::chat {

/// ShareGPT's names for roles are read as these.
inline constexpr std::string_view kRoles[] = {"system",    "developer", "user",
                                              "assistant", "tool",      "ipython"};

/// In transformers' form, without the fields that are null.
struct Record {
  /// Each has one of kRoles. Its content, if any, is a string or a list of text parts, or from a
  /// tool any value. The arguments of its tool calls may still be JSON text.
  OrderedJson messages = OrderedJson::array();
  /// What else the template sees: `tools`, and the `chat_template_kwargs`.
  OrderedJson variables = OrderedJson::object();
  /// The messages before this one are a prompt, of which nothing is learnt.
  size_t firstLearnt = 0;
};

/// Throws an InputError that names what is wrong.
Record readRecord(const OrderedJson& record);

/// Null if there is no such member.
const OrderedJson& field(const OrderedJson& object, std::string_view key);
/// The object with a tool call's "name" and "arguments".
OrderedJson& functionOf(OrderedJson& call);

} // namespace ingot::chat
