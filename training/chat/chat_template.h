// One chat template, and what trial chats show of its habits.
#pragma once

#include "training/chat/record.h"
#include "training/jinja/template.h"
#include "training/text/added_tokens.h"

#include <bitset>

namespace ingot::chat {

/// The origin of the tools and of the other variables. That of a message is its index.
inline constexpr int32_t kVariablesOrigin = -2;

/// A record as a template sees it, and the template's text of it.
struct Rendering {
  std::string_view roleOf(size_t message) const { return messages[message].find("role")->view(); }

  jinja::Items messages;
  jinja::Entries variables;
  /// For all that is rendered of the record.
  jinja::Budget budget;
  /// For each text.
  size_t mostBytes;
  jinja::Text text = {};
};

/// An added token that a template has written.
struct Marker {
  int32_t id;
  size_t begin;
  size_t end;
};

/// Threads may share one.
class ChatTemplate {
public:
  /// `markers` are the tokenizer's added tokens. Throws an InputError for a mistake in `source`.
  ChatTemplate(std::string_view source, const Tokenizer& tokenizer,
               std::shared_ptr<const AddedTokens> markers);

  /// Throws an InputError if the template raises one.
  Rendering render(const Record& record, bool promptsReply) const;
  /// The text of other messages, with the variables of `chat`.
  jinja::Text renderWith(Rendering& chat, jinja::Items messages, bool promptsReply) const;

  bool marksGeneration() const { return template_.marksGeneration(); }
  /// Whether the word occurs anywhere in the template.
  bool mentions(std::string_view word) const { return source_.find(word) != std::string::npos; }
  /// Those between two offsets of `text`, in their order.
  std::vector<Marker> markersIn(const jinja::Text& text, size_t begin, size_t end) const;

  /// The token that ends a plain reply, wherever in a chat that is.
  std::optional<int32_t> endOfTurn() const { return endOfTurn_; }
  /// Where no token does, the text that follows a reply. It may be empty.
  const std::string& endText() const { return endText_; }
  /// The tokenizer's stops, and the tokens that end a reply.
  const std::vector<int32_t>& closers() const { return closers_; }
  bool closes(int32_t id) const { return std::ranges::count(closers_, id) > 0; }

private:
  /// Templates disagree on these, and fail on the other form.
  struct Form {
    bool hasNoneForContent = false;
    bool hasTextForArguments = false;
  };

  Rendering renderAs(const Record& record, Form form, bool promptsReply, uint64_t baseSteps) const;
  Rendering renderInAnyForm(const Record& record, bool promptsReply, uint64_t baseSteps) const;
  /// Nothing if the template raises an error.
  std::optional<jinja::Text> trial(OrderedJson messages, bool promptsReply) const;
  void probeContent();
  void probeEnd();

  std::string source_;
  jinja::Template template_;
  std::shared_ptr<const AddedTokens> markers_;
  /// `bos_token` and the like.
  jinja::Entries tokens_;
  bool takesStrings_ = true;
  /// By the index in kRoles: the template prints the texts of a list of parts.
  std::bitset<std::size(kRoles)> takesParts_;
  std::optional<int32_t> endOfTurn_;
  std::string endText_;
  std::vector<int32_t> closers_;
};

} // namespace ingot::chat
