#include "training/chat/record.h"

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "runtime/base/unicode.h"

#include <fmt/format.h>

#include <algorithm>

namespace ingot::chat {

namespace {

using Json = OrderedJson;

std::string_view textOf(const Json& value, std::string_view what) {
  if (!value.is_string())
    refuse("{} must be a string, not {}", what, value.type_name());
  return value.get_ref<const std::string&>();
}

/// Empty if the field is null.
std::string optionalText(const Json& record, const char* key) {
  const Json& value = field(record, key);
  return value.is_null() ? "" : std::string(textOf(value, fmt::format("\"{}\"", key)));
}

/// Columnar files hold nested values as JSON text. Empty text stands for none.
Json parsedIfText(const Json& value, std::string_view what) {
  if (!value.is_string())
    return value;
  try {
    return textOf(value, what).empty() ? Json() : parseOrderedJson(textOf(value, what));
  } catch (const InputError& error) {
    refuse("{} is text that is not JSON: {}", what, error.what());
  }
}

/// Null gives an empty list. The list, or each object in it, may be JSON text.
Json objectsIn(const Json& value, std::string_view what) {
  Json list = value.is_null() ? Json() : parsedIfText(value, what);
  if (list.is_null())
    return Json::array();
  if (!list.is_array())
    refuse("{} must be a list, not {}", what, list.type_name());
  for (Json& item : list) {
    if (item.is_string() && textOf(item, what).starts_with('{'))
      item = parsedIfText(item, what);
    if (!item.is_object())
      refuse("{} must be a list of objects, but it holds a {}", what, item.type_name());
  }
  return list;
}

/// Removes the members that are null, down to `depth` levels.
void dropNulls(Json& value, int depth, bool keepsDefaults = false) {
  if (depth == 0 || !value.is_structured())
    return;
  for (auto member = value.begin(); member != value.end();) {
    dropNulls(*member, depth - 1, keepsDefaults);
    const bool isDropped =
        value.is_object() && member->is_null() &&
        !(keepsDefaults && (member.key() == "default" || member.key() == "const"));
    member = isDropped ? value.erase(member) : std::next(member);
  }
}

/// A table's column of structs gives each of them the fields of all, and fills those with null.
/// Such a record shows by its messages. In any other, a null among a call's arguments is meant.
bool isPadded(const Json& messages) {
  return std::ranges::any_of(messages, [](const Json& message) {
    for (auto member = message.begin(); message.is_object() && member != message.end(); ++member) {
      if (member->is_null() && member.key() != "content")
        return true;
    }
    return false;
  });
}

void checkContent(Json& content, bool isFromTool) {
  const auto isPart = [](const Json& part) { return field(part, "type").is_string(); };
  if (content.is_string() ||
      (isFromTool && !(content.is_array() && std::ranges::all_of(content, isPart))))
    return;
  if (!content.is_array())
    refuse("\"content\" must be a string or a list of text parts, not {}", content.type_name());
  dropNulls(content, 2);
  for (const Json& part : content) {
    const std::string_view type = textOf(field(part, "type"), "the \"type\" of a part");
    if (type != "text" && !isFromTool)
      refuse("it has a part of the type '{:.40}'; only text is supported", printable(type));
    if (type == "text")
      textOf(field(part, "text"), "the \"text\" of a part");
  }
}

void addMessage(Json message, bool dropsAllNulls, Record& chat) {
  dropNulls(message, dropsAllNulls ? kMaxJsonDepth : 1);
  const std::string role(textOf(field(message, "role"), "\"role\""));
  if (std::ranges::count(kRoles, role) == 0)
    refuse("the role '{:.40}' is not one of {}", printable(role),
           fmt::to_string(fmt::join(kRoles, ", ")));
  if (const Json& weight = field(message, "weight");
      !weight.is_null() && weight != 0 && weight != 1)
    refuse("\"weight\" must be 0 or 1");
  if (message.contains("tool_calls")) {
    Json calls = objectsIn(message["tool_calls"], "\"tool_calls\"");
    dropNulls(calls, 2);
    for (Json& call : calls) {
      dropNulls(functionOf(call), 1);
      textOf(field(functionOf(call), "name"), "the \"name\" of a tool call");
      // Other text is for tools that take free text, such as code.
      const Json& arguments = field(functionOf(call), "arguments");
      if (arguments.is_string() && textOf(arguments, "").starts_with("{\""))
        parsedIfText(arguments, "the \"arguments\" of a tool call");
    }
    if (calls.empty())
      message.erase("tool_calls");
    else if (role == "assistant")
      message["tool_calls"] = std::move(calls);
    else
      refuse("only the assistant can have \"tool_calls\"");
  }
  if (message.contains("content"))
    checkContent(message["content"], role == "tool" || role == "ipython");
  else if (!message.contains("tool_calls"))
    refuse("it has no \"content\"");
  chat.messages.push_back(std::move(message));
}

Json messageOf(std::string_view role, Json content) {
  return {{"role", role}, {"content", std::move(content)}};
}

/// ShareGPT's {"from": ..., "value": ...}
Json fromShareGpt(const Json& turn) {
  constexpr std::pair<std::string_view, std::string_view> kSpeakers[] = {
      {"human", "user"},
      {"gpt", "assistant"},
      {"function_call", "assistant"},
      {"observation", "tool"},
      {"function_response", "tool"}};
  const std::string_view from = textOf(field(turn, "from"), "\"from\"");
  const auto* known = std::ranges::find(kSpeakers, from, [](auto pair) { return pair.first; });
  const Json& value = field(turn, "value");
  textOf(value, "\"value\"");
  Json message = messageOf(known == std::end(kSpeakers) ? from : known->second, value);
  message["weight"] = field(turn, "weight");
  if (from != "function_call")
    return message;
  const Json calls = parsedIfText(value, "the \"value\" of a function_call");
  message["content"] = "";
  for (const Json& call : calls.is_array() ? calls : Json::array({calls}))
    message["tool_calls"].push_back({{"type", "function"}, {"function", call}});
  return message;
}

/// Returns whether the list is padded with nulls.
bool addMessages(const Json& record, const char* key, Record& chat) {
  Json list = objectsIn(field(record, key), fmt::format("\"{}\"", key));
  if (list.empty())
    refuse("\"{}\" has no messages", key);
  const bool hasPadding = isPadded(list);
  for (size_t index = 0; index < list.size(); ++index) {
    try {
      Json& turn = list[index];
      const bool isShareGpt = field(turn, "role").is_null() && turn.contains("from");
      addMessage(isShareGpt ? fromShareGpt(turn) : std::move(turn), hasPadding && !isShareGpt,
                 chat);
    } catch (const InputError& error) {
      refuse("in message {} of \"{}\", {}", index + 1, key, error.what());
    }
  }
  return hasPadding;
}

/// As LLaMA-Factory reads them: the input follows the instruction on a line of its own.
void addAlpaca(const Json& record, Record& chat) {
  for (const Json& exchange : parsedIfText(field(record, "history"), "\"history\"")) {
    if (!exchange.is_array() || exchange.size() != 2)
      refuse("\"history\" must be a list of pairs of an instruction and a response");
    chat.messages.push_back(messageOf("user", textOf(exchange[0], "a past instruction")));
    chat.messages.push_back(messageOf("assistant", textOf(exchange[1], "a past response")));
  }
  const std::string instruction = optionalText(record, "instruction");
  const std::string input = optionalText(record, "input");
  const char* separator = instruction.empty() || input.empty() ? "" : "\n";
  chat.messages.push_back(messageOf("user", instruction + separator + input));
  chat.messages.push_back(messageOf("assistant", textOf(field(record, "output"), "\"output\"")));
}

void addVariables(const Json& record, bool hasPadding, bool wrapsTools, Record& chat) {
  Json arguments = parsedIfText(field(record, "chat_template_kwargs"), "\"chat_template_kwargs\"");
  if (!arguments.is_null() && !arguments.is_object())
    refuse("\"chat_template_kwargs\" must be an object, not {}", arguments.type_name());
  dropNulls(arguments, 1);
  if (!arguments.is_null())
    chat.variables = std::move(arguments);
  for (const char* key : {"messages", "add_generation_prompt"}) {
    if (chat.variables.contains(key))
      refuse(R"("chat_template_kwargs" cannot set "{}")", key);
  }
  const Json& given = field(record, "tools");
  Json tools = objectsIn(given, "\"tools\"");
  for (size_t index = 0; index < tools.size(); ++index) {
    Json& tool = tools[index];
    // Text is never padded. Elsewhere, a schema can mean a null only as a value.
    if (given.is_array() && given[index].is_object())
      dropNulls(tool, kMaxJsonDepth, /*keepsDefaults=*/!hasPadding);
    if (wrapsTools && !tool.contains("function"))
      tool = Json{{"type", "function"}, {"function", tool}};
  }
  if (!tools.empty())
    chat.variables["tools"] = std::move(tools);
}

enum class Spelling : uint8_t { none, completion, messages, conversations, alpaca };

Spelling spellingOf(const Json& record) {
  const auto has = [&](const char* key) { return !field(record, key).is_null(); };
  if (has("prompt") && has("completion")) {
    const bool hasList =
        field(record, "prompt").is_array() || field(record, "completion").is_array();
    return hasList ? Spelling::completion : Spelling::none;
  }
  // Beside a text, only a list is surely a chat.
  const bool hasText = field(record, "text").is_string();
  const auto hasTurns = [&](const char* key) {
    const Json& turns = field(record, key);
    return hasText ? turns.is_array() && !turns.empty() : !turns.is_null();
  };
  if (hasTurns("messages"))
    return Spelling::messages;
  if (hasTurns("conversations"))
    return Spelling::conversations;
  return !hasText && has("instruction") && record.contains("output") ? Spelling::alpaca
                                                                     : Spelling::none;
}

} // namespace

const OrderedJson& field(const OrderedJson& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

OrderedJson& functionOf(OrderedJson& call) {
  return field(call, "function").is_null() ? call : call["function"];
}

Record readRecord(const OrderedJson& record) {
  Record chat;
  bool hasPadding = false;
  const Spelling spelling = spellingOf(record);
  if (spelling == Spelling::none)
    refuse(R"(it is not a chat, which has "messages")");
  if (spelling == Spelling::completion) {
    if (!field(record, "prompt").is_array() || !field(record, "completion").is_array())
      refuse(R"("prompt" and "completion" must both be strings, or both lists of messages)");
    if (field(record, "label") == false)
      refuse(
          R"(its "label" is false, which marks a completion as undesirable; leave such records out)");
    hasPadding = addMessages(record, "prompt", chat);
    chat.firstLearnt = chat.messages.size();
    hasPadding |= addMessages(record, "completion", chat);
  } else if (spelling == Spelling::alpaca) {
    addAlpaca(record, chat);
  } else {
    hasPadding =
        addMessages(record, spelling == Spelling::messages ? "messages" : "conversations", chat);
  }
  if (const std::string system = optionalText(record, "system");
      !system.empty() && chat.messages.front()["role"] != "system") {
    chat.messages.insert(chat.messages.begin(), messageOf("system", system));
    chat.firstLearnt += chat.firstLearnt > 0 ? 1 : 0;
  }
  addVariables(record, hasPadding, /*wrapsTools=*/spelling == Spelling::conversations, chat);
  return chat;
}

} // namespace ingot::chat

namespace ingot {

bool isChat(const OrderedJson& record) { return chat::spellingOf(record) != chat::Spelling::none; }

} // namespace ingot
