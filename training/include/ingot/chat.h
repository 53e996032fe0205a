// Chats, in the format of a model's own template.
//
//     Decoder decoder(trainer);
//     Chat chat(decoder, Tokenizer::load("model"), {.tokens = 500, .temperature = 0});
//     chat.messages.push_back({"system", "Answer briefly."});
//     std::string answer = chat.say("What is the capital of France?").text;
#pragma once

#include <ingot/sample.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

struct ChatMessage {
  /// "system", "user", "assistant" or "tool".
  std::string role;
  std::string content;
};

/// The ids from `begin` up to, but without, `end`.
struct TokenRange {
  int64_t begin;
  int64_t end;

  bool operator==(const TokenRange&) const = default;
};

struct EncodedChat {
  std::vector<int32_t> ids;
  /// The ids that are targets, in ascending, disjoint ranges. There is at least one range.
  std::vector<TokenRange> learnt;
};

class ChatEncoder;

/// A tokenizer's chat templates. Copies are cheap, and threads may share one. A `record` is the
/// JSON of one chat, as a line of a data file has it. Whatever is wrong with it is an InputError.
class ChatFormat {
public:
  /// Throws an InputError if the tokenizer has no template: see `Tokenizer::withChatTemplate`.
  explicit ChatFormat(const Tokenizer& tokenizer);

  /// The template's text. With `promptsReply`, it ends where the assistant's next turn starts.
  std::string render(std::string_view record, bool promptsReply = false) const;
  /// The ids for training, and those among them that are learnt.
  EncodedChat encode(std::string_view record) const;
  /// The ids from which a model goes on with the assistant's next turn.
  std::vector<int32_t> prompt(std::string_view record) const;
  std::vector<int32_t> prompt(std::span<const ChatMessage> messages) const;
  /// Adds what ends the assistant's turn to `stops` or, where that is no token, to `stopTexts`.
  void addStops(SampleOptions& options) const;

private:
  std::shared_ptr<const ChatEncoder> encoder_;
};

struct ChatReply {
  enum class End : uint8_t {
    /// The model ended its turn, or a stop text or `onToken` did.
    turn,
    /// The reply has `SampleOptions::tokens` tokens.
    tokens,
    /// The reply has filled the model's context.
    context,
  };

  std::string text;
  End end = End::turn;
  /// The oldest messages that were dropped before this reply, to make room for it.
  int64_t forgotten = 0;
  int64_t promptTokens = 0;
  int64_t replyTokens = 0;
  /// The tokens that the model ran for this turn. The KV cache held the others.
  int64_t computedTokens = 0;
};

/// A conversation with a model. Each turn feeds the decoder only the tokens from the first one that
/// its cache lacks, also where the template rewrites earlier turns.
class Chat {
public:
  /// The decoder must outlive the chat.
  Chat(Decoder& decoder, const Tokenizer& tokenizer, SampleOptions sampling = {});

  /// Adds the user's message and the model's reply to `messages`. `options.onText` streams it.
  ///
  /// Where neither `options.tokens` nor a quarter of the context is free, it first drops the oldest
  /// exchanges until half of it is. System messages at the start stay. Throws an InputError, and
  /// changes nothing, if the new message does not fit even so.
  ChatReply say(std::string text);

  /// May be changed between turns.
  std::vector<ChatMessage> messages;
  SampleOptions options;

private:
  std::vector<int32_t> fitPrompt(std::vector<ChatMessage>& history) const;

  Decoder* decoder_;
  Tokenizer tokenizer_;
  ChatFormat format_;
  uint64_t turns_ = 0;
};

} // namespace ingot
