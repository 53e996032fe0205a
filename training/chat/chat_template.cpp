#include "training/chat/chat_template.h"

#include "runtime/base/json.h"
#include "training/jinja/print.h"
#include "training/jinja/strings.h"
#include "training/text/tokenizer_files.h"

namespace ingot::chat {

namespace {

using Json = OrderedJson;
using jinja::Value;

/// Real templates take a few hundred steps for a message, or a few for each pair of messages.
constexpr uint64_t kBaseSteps = uint64_t{1} << 20U;
constexpr uint64_t kStepsPerMessage = uint64_t{1} << 15U;
constexpr uint64_t kStepsPerByte = 8;
/// Tokenizing takes far more time and memory for each byte than rendering does.
constexpr size_t kBaseBytes = size_t{1} << 18U;
constexpr size_t kBytesPerMessage = size_t{1} << 12U;
constexpr size_t kBytesPerByte = 16;

/// Makes a template's values of JSON.
struct Converter {
  Value string(std::string_view text, int32_t origin) {
    if (validLength(text) < text.size())
      refuse("it has text that is not UTF-8");
    bytes += text.size();
    return Value::string(text, {origin});
  }

  Value convert(const Json& value, int32_t origin) {
    ++bytes;
    if (value.is_string())
      return string(value.get_ref<const std::string&>(), origin);
    if (value.is_boolean())
      return Value(value.get<bool>());
    if (value.is_number_float() ||
        (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX))
      return Value(value.get<double>());
    if (value.is_number())
      return Value(value.get<int64_t>());
    if (value.is_array()) {
      jinja::Items items;
      for (const Json& item : value)
        items.push_back(convert(item, origin));
      return Value(std::move(items));
    }
    return value.is_object() ? Value(entriesOf(value, origin)) : Value::none();
  }

  jinja::Entries entriesOf(const Json& object, int32_t origin, bool isMessage = false) {
    jinja::Entries entries;
    entries.reserve(object.size());
    // A role is checked, and templates build special tokens of it: '<|' + role + '|>'.
    for (const auto& [key, value] : object.get_ref<const Json::object_t&>())
      entries.emplace_back(string(key, origin),
                           convert(value, isMessage && key == "role" ? jinja::kTemplate : origin));
    return entries;
  }

  uint64_t bytes = 0;
};

size_t indexOfRole(const Json& role) {
  return std::ranges::find(kRoles, role.get_ref<const std::string&>()) - std::begin(kRoles);
}

bool hasTextParts(const Json& content) {
  return content.is_array() && std::ranges::all_of(content, [](const Json& part) {
           return field(part, "type") == "text";
         });
}

void setArguments(Json& function, bool asText) {
  const Json& arguments = field(function, "arguments");
  if (asText && arguments.is_object()) {
    jinja::Budget unlimited(UINT64_MAX);
    function["arguments"] = toJson(Converter().convert(arguments, 0), {}, unlimited).view();
  } else if (!asText && arguments.is_string()) {
    // Some tools take free text, such as code.
    const auto& text = arguments.get_ref<const std::string&>();
    if (jinja::strip(text, jinja::Side::left, " \t\r\n").starts_with('{') && Json::accept(text))
      function["arguments"] = parseOrderedJson(text);
  }
}

Json trialMessage(std::string_view role, std::string_view text, bool asParts) {
  const Json parts = Json::array({{{"type", "text"}, {"text", text}}});
  return {{"role", role}, {"content", asParts ? parts : Json(text)}};
}

} // namespace

ChatTemplate::ChatTemplate(std::string_view source, const Tokenizer& tokenizer,
                           std::shared_ptr<const AddedTokens> markers)
    : source_(source), template_(source), markers_(std::move(markers)),
      closers_(tokenizer.stops()) {
  // An export names the tokens that the files do not.
  Metadata named = namedTokens(tokenizer.files());
  if (const std::optional<int32_t> end = tokenizer.endOfText())
    named.emplace("eos_token", tokenizer.decode({&*end, 1}));
  if (tokenizer.prefix().size() == 1)
    named.emplace("bos_token", tokenizer.decode(tokenizer.prefix()));
  Converter converter;
  for (const auto& [role, text] : named)
    tokens_.emplace_back(Value::string(role), converter.string(text, jinja::kTemplate));
  for (const char* name : {"tools", "documents"})
    tokens_.emplace_back(Value::string(name), Value::none());
  probeContent();
  probeEnd();
}

Rendering ChatTemplate::renderAs(const Record& record, Form form, bool promptsReply,
                                 uint64_t baseSteps) const {
  Converter converter;
  jinja::Items messages;
  for (const Json& given : record.messages) {
    const Json& content = field(given, "content");
    const bool joinsParts = hasTextParts(content) && !takesParts_[indexOfRole(given["role"])];
    if (content.is_string() && !takesStrings_)
      refuse("the chat template leaves out a \"content\" that is a string; give a list of parts, "
             R"(as in [{{"type": "text", "text": "Hello"}}])");
    Json changed;
    if (joinsParts || given.contains("tool_calls"))
      changed = given;
    if (joinsParts) {
      std::string text;
      for (const Json& part : content)
        text += part["text"].get_ref<const std::string&>();
      changed["content"] = std::move(text);
    }
    if (given.contains("tool_calls")) {
      if (form.hasNoneForContent)
        changed.emplace("content", nullptr);
      for (Json& call : changed["tool_calls"])
        setArguments(functionOf(call), form.hasTextForArguments);
    }
    const auto origin = static_cast<int32_t>(messages.size());
    messages.emplace_back(
        converter.entriesOf(changed.is_null() ? given : changed, origin, /*isMessage=*/true));
  }
  jinja::Entries variables;
  for (const auto& [name, text] : tokens_)
    variables.emplace_back(name.borrowed(), text.borrowed());
  std::ranges::move(converter.entriesOf(record.variables, kVariablesOrigin),
                    std::back_inserter(variables));
  Rendering chat = {messages, std::move(variables),
                    jinja::Budget(baseSteps + (kStepsPerMessage * messages.size()) +
                                  (kStepsPerByte * converter.bytes)),
                    kBaseBytes + (kBytesPerMessage * messages.size()) +
                        (kBytesPerByte * converter.bytes)};
  chat.text = renderWith(chat, std::move(messages), promptsReply);
  return chat;
}

Rendering ChatTemplate::render(const Record& record, bool promptsReply) const {
  return renderInAnyForm(record, promptsReply, kBaseSteps);
}

Rendering ChatTemplate::renderInAnyForm(const Record& record, bool promptsReply,
                                        uint64_t baseSteps) const {
  try {
    return renderAs(record, {}, promptsReply, baseSteps);
  } catch (const InputError& error) {
    if (std::ranges::none_of(record.messages,
                             [](const Json& message) { return message.contains("tool_calls"); }))
      throw;
    for (const Form form : {Form{true, false}, Form{false, true}, Form{true, true}}) {
      try {
        return renderAs(record, form, promptsReply, baseSteps);
      } catch (const InputError&) {
        // The error of the usual form says most.
        continue;
      }
    }
    if (!mentions("tool_calls"))
      refuse("{}; it has no place for tool calls, so give a --chat-template that has",
             error.what());
    throw;
  }
}

jinja::Text ChatTemplate::renderWith(Rendering& chat, jinja::Items messages,
                                     bool promptsReply) const {
  static const Value kMessages = Value::string("messages");
  static const Value kPrompts = Value::string("add_generation_prompt");
  chat.budget.spend(messages.size());
  jinja::Entries variables = chat.variables;
  variables.emplace_back(kMessages.borrowed(), Value(std::move(messages)));
  variables.emplace_back(kPrompts.borrowed(), Value(promptsReply));
  jinja::Text text;
  try {
    text = template_.render(variables, chat.budget);
  } catch (const InputError& error) {
    refuse("the chat template stops at its {}", error.what());
  }
  if (text.size() > chat.mostBytes)
    refuse("the chat template writes {} bytes, and the limit for this record is {}", text.size(),
           chat.mostBytes);
  return text;
}

std::vector<Marker> ChatTemplate::markersIn(const jinja::Text& text, size_t begin,
                                            size_t end) const {
  std::vector<Marker> markers;
  const auto add = [&](std::string_view part, const AddedToken* token) {
    const size_t at = part.data() - text.view().data();
    if (token)
      markers.push_back({token->id, at, at + part.size()});
  };
  text.forEachRun(text.view().substr(begin, end - begin),
                  [&](std::string_view run, jinja::Source source) {
                    if (source.origin == jinja::kTemplate)
                      markers_->forEachPart(run, [](auto, auto&) { return false; }, add);
                  });
  return markers;
}

std::optional<jinja::Text> ChatTemplate::trial(OrderedJson messages, bool promptsReply) const {
  try {
    return renderInAnyForm({std::move(messages)}, promptsReply, /*baseSteps=*/0).text;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// Given the wrong form of content, templates print a Python list, or nothing at all.
void ChatTemplate::probeContent() {
  constexpr std::string_view kText = "Trial 1234";
  const auto prints = [&](Json messages) {
    const bool isReply = messages.back()["role"] == "assistant";
    const std::optional<jinja::Text> text = trial(std::move(messages), !isReply);
    const auto has = [&](std::string_view part) {
      return text->view().find(part) != std::string::npos;
    };
    return text && has(kText) && !has("'text'") && !has("\"text\"");
  };
  takesParts_.set();
  const auto printsUser = [&](bool asParts) {
    return prints(Json::array({trialMessage("user", kText, asParts)}));
  };
  takesStrings_ = printsUser(false) || !printsUser(true);
  if (!takesStrings_)
    return;
  const Json user = trialMessage("user", "A", false);
  Json call = trialMessage("assistant", "", false);
  call["tool_calls"].push_back({{"id", "call12345"},
                                {"type", "function"},
                                {"function", {{"name", "f"}, {"arguments", {{"x", 1}}}}}});
  for (size_t index = 0; index < std::size(kRoles); ++index) {
    const std::string_view role = kRoles[index];
    Json message = trialMessage(role, kText, true);
    if (role == "tool" || role == "ipython") {
      message["tool_call_id"] = "call12345";
      takesParts_[index] = prints(Json::array({user, call, message}));
    } else if (role == "user") {
      takesParts_[index] = printsUser(true);
    } else {
      takesParts_[index] =
          prints(role == "assistant" ? Json::array({user, message}) : Json::array({message, user}));
    }
  }
}

void ChatTemplate::probeEnd() {
  constexpr std::string_view kReply = "Trial 1234";
  const Json user = trialMessage("user", "Trial 5678", !takesStrings_);
  const Json reply = trialMessage("assistant", kReply, !takesStrings_);
  // What the template writes between the reply and any later message.
  const auto tailOf = [&](Json messages) {
    const jinja::Text text = trial(std::move(messages), false).value_or(jinja::Text());
    const size_t at = text.view().find(kReply);
    const std::string_view rest =
        at == std::string::npos ? "" : text.view().substr(at + kReply.size());
    return jinja::Text(rest.substr(0, rest.find("Trial 5678")));
  };
  const jinja::Text last = tailOf(Json::array({user, reply}));
  const jinja::Text middle = tailOf(Json::array({user, reply, user}));
  const size_t common = std::ranges::mismatch(last.view(), middle.view()).in1 - last.view().begin();
  const std::vector<Marker> markers = markersIn(middle, 0, middle.size());
  // The last token that both have ends the turn, unless one before it is a known stop, or unless
  // the template prompts for a reply unasked.
  const auto promptOf = [&](bool promptsReply) {
    return std::string(trial(Json::array({user}), promptsReply).value_or(jinja::Text()).view());
  };
  const bool alwaysPrompts = promptOf(false) == promptOf(true);
  for (const Marker& marker : markers) {
    const bool isBetter =
        !endOfTurn_ || (!closes(*endOfTurn_) && (!alwaysPrompts || closes(marker.id)));
    if (marker.end <= common && isBetter)
      endOfTurn_ = marker.id;
  }
  if (endOfTurn_) {
    closers_.push_back(*endOfTurn_);
  } else if (!markers.empty() && !markersIn(last, 0, last.size()).empty()) {
    // The last reply ends in one token, and the others in another.
    closers_.push_back(markers.front().id);
  } else {
    const auto trimmed = [](std::string_view text) {
      return jinja::strip(text.substr(0, validLength(text)), jinja::Side::right);
    };
    endText_ = trimmed(middle.view().substr(0, common));
    if (endText_.empty())
      endText_ = trimmed(middle.view());
  }
}

} // namespace ingot::chat
