#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "training/chat/chat_encoder.h"
#include "training/text/tokenizer_impl.h"

#include <algorithm>
#include <utility>

namespace ingot {

namespace {

/// A model may write broken characters, which a template cannot take.
std::string repaired(std::string_view text) {
  std::string result;
  for (size_t valid = 0; (valid = validLength(text)) < text.size(); text.remove_prefix(valid + 1))
    result.append(text.substr(0, valid)).append("\ufffd");
  return result += text;
}

} // namespace

ChatFormat::ChatFormat(const Tokenizer& tokenizer)
    : encoder_(std::make_shared<ChatEncoder>(tokenizer)) {}

std::string ChatFormat::render(std::string_view record, bool promptsReply) const {
  return encoder_->render(parseOrderedJson(record), promptsReply);
}

EncodedChat ChatFormat::encode(std::string_view record) const {
  return encoder_->encode(parseOrderedJson(record));
}

std::vector<int32_t> ChatFormat::prompt(std::string_view record) const {
  return encoder_->prompt(parseOrderedJson(record));
}

std::vector<int32_t> ChatFormat::prompt(std::span<const ChatMessage> messages) const {
  OrderedJson record = {{"messages", OrderedJson::array()}};
  for (const auto& [role, content] : messages)
    record["messages"].push_back({{"role", role}, {"content", content}});
  return encoder_->prompt(record);
}

void ChatFormat::addStops(SampleOptions& options) const {
  if (const std::optional<int32_t> end = encoder_->endOfTurn())
    options.stops.push_back(*end);
  if (!encoder_->endText().empty())
    options.stopTexts.push_back(encoder_->endText());
}

Chat::Chat(Decoder& decoder, const Tokenizer& tokenizer, SampleOptions sampling)
    : options(std::move(sampling)), decoder_(&decoder), tokenizer_(tokenizer), format_(tokenizer) {}

std::vector<int32_t> Chat::fitPrompt(std::vector<ChatMessage>& history) const {
  const int64_t context = decoder_->context();
  std::vector<int32_t> ids = format_.prompt(history);
  // Dropping empties the cache, so it makes room for several turns.
  const bool isFull =
      context - std::ssize(ids) < std::max<int64_t>(std::min(options.tokens, context / 4), 1);
  while (isFull && std::ssize(ids) > context / 2) {
    const auto first = std::ranges::find_if(
        history, [](const ChatMessage& message) { return message.role != "system"; });
    const auto second = std::ranges::find(first + 1, history.end(), "user", &ChatMessage::role);
    if (second == history.end())
      break;
    history.erase(first, second);
    ids = format_.prompt(history);
  }
  if (std::ssize(ids) >= context)
    refuse("with the template's text, the message has {} tokens, which leaves no room for a reply "
           "in a context of {}; shorten it",
           ids.size(), context);
  return ids;
}

ChatReply Chat::say(std::string text) {
  std::vector<ChatMessage> history = messages;
  history.push_back({"user", std::move(text)});
  const std::vector<int32_t> ids = fitPrompt(history);
  ChatReply reply = {.forgotten = std::ssize(messages) + 1 - std::ssize(history),
                     .promptTokens = std::ssize(ids)};

  SampleOptions sampling = options;
  format_.addStops(sampling);
  sampling.tokens = std::min(options.tokens, decoder_->context() - reply.promptTokens);
  sampling.seed += turns_;
  // SentencePiece spells a reply's first word with a space, which the template puts back.
  bool dropsSpace = Tokenizer::Impl::of(tokenizer_).stripsSpace();
  std::string raw;
  sampling.onText = [&](size_t prompt, std::string_view piece) {
    piece.remove_prefix(std::exchange(dropsSpace, false) && piece.starts_with(' ') ? 1 : 0);
    raw += piece;
    if (options.onText && !piece.empty())
      options.onText(prompt, piece);
  };
  sampling.onToken = [&](size_t prompt, int32_t token) {
    ++reply.replyTokens;
    return !options.onToken || options.onToken(prompt, token);
  };
  const int64_t computed = decoder_->tokensComputed();
  sampleText(*decoder_, ids, tokenizer_, sampling);

  reply.text = repaired(raw);
  reply.computedTokens = decoder_->tokensComputed() - computed;
  if (reply.replyTokens == sampling.tokens)
    reply.end = sampling.tokens < options.tokens ? ChatReply::End::context : ChatReply::End::tokens;
  history.push_back({"assistant", reply.text});
  messages = std::move(history);
  ++turns_;
  return reply;
}

} // namespace ingot
