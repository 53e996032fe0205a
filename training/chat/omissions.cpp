#include "training/chat/omissions.h"

#include "training/jinja/strings.h"

#include <fmt/format.h>

namespace ingot::chat {

namespace {

/// The end of a message's text. Templates cut reasoning off its start.
std::string_view endOf(const OrderedJson& content) {
  constexpr size_t kBytes = 8;
  if (!content.is_string())
    return {};
  const std::string_view text =
      jinja::strip(content.get_ref<const std::string&>(), jinja::Side::both, " \t\r\n");
  return text.substr(text.size() - std::min(text.size(), kBytes));
}

} // namespace

std::vector<std::string> omissionsIn(const jinja::Text& text, const ChatTemplate& format,
                                     const Record& record) {
  std::vector<std::string> written(record.messages.size());
  text.forEachRun(text.view(), [&](std::string_view bytes, jinja::Source source) {
    if (source.origin >= 0)
      written[source.origin] += bytes;
  });
  std::vector<std::string> warnings;
  const auto add = [&](std::string_view what) {
    warnings.push_back(fmt::format(
        "the chat template leaves out {}; --chat-template FILE gives another template", what));
  };
  for (size_t index = 0; index < written.size(); ++index) {
    const OrderedJson& message = record.messages[index];
    const std::string_view end = endOf(field(message, "content"));
    const bool callsTools = message.contains("tool_calls");
    if (callsTools && !format.mentions("tool_calls"))
      add("tool calls, so the replies are learnt without them");
    if (!end.empty() && written[index].empty())
      add(fmt::format("messages of the role '{}'", message["role"].get<std::string>()));
    else if (callsTools && !end.ends_with("</think>") &&
             written[index].find(end) == std::string::npos)
      add("the text of replies that call tools");
    for (const char* key : {"reasoning_content", "thinking"}) {
      if (!endOf(field(message, key)).empty() && !format.mentions(key))
        add(fmt::format("the messages' \"{}\"", key));
    }
  }
  if (record.variables.contains("tools") && !format.mentions("tools"))
    add("the chats' tools");
  return warnings;
}

} // namespace ingot::chat
