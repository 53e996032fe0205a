#include "training/chat/chat_encoder.h"

#include "runtime/base/warn.h"
#include "training/chat/omissions.h"
#include "training/chat/replies.h"
#include "training/chat/template_files.h"
#include "training/text/tokenizer_impl.h"

#include <mutex>
#include <set>

namespace ingot {

namespace {

using chat::ChatTemplate;

constexpr const char* kToolTemplate = "tool_use";

/// The added tokens that can structure a chat, as they are spelled.
std::shared_ptr<const AddedTokens> markersOf(const TokenizerSpec& spec) {
  std::vector<AddedToken> markers;
  for (const auto* list : {&spec.added, &spec.configured}) {
    for (const AddedToken& token : *list) {
      if (token.content.find_first_not_of(" \t\r\n") != std::string::npos)
        markers.push_back({.content = token.content, .id = token.id});
    }
  }
  return std::make_shared<AddedTokens>(std::move(markers));
}

std::vector<Extent> bytesOfRecord(const jinja::Text& text) {
  std::vector<Extent> extents;
  size_t at = 0;
  text.forEachRun(text.view(), [&](std::string_view bytes, jinja::Source source) {
    if (source.origin != jinja::kTemplate)
      extents.push_back({at, at + bytes.size()});
    at += bytes.size();
  });
  return extents;
}

bool isUnweighted(const OrderedJson& message) { return chat::field(message, "weight") == 0; }

/// Removes the replies that hold text of a message with a weight of 0.
void dropUnweighted(std::vector<Extent>& replies, const jinja::Text& text,
                    const chat::Record& record) {
  if (std::ranges::none_of(record.messages, isUnweighted))
    return;
  std::vector<size_t> starts;
  text.forEachRun(text.view(), [&](std::string_view bytes, jinja::Source source) {
    if (source.origin >= 0 && isUnweighted(record.messages[source.origin]))
      starts.push_back(bytes.data() - text.view().data());
  });
  std::erase_if(replies, [&](const Extent& reply) {
    const auto first = std::ranges::lower_bound(starts, reply.begin);
    return first != starts.end() && *first < reply.end;
  });
}

} // namespace

struct ChatEncoder::Impl {
  explicit Impl(const Tokenizer& tokenizer) : encoder(Tokenizer::Impl::of(tokenizer).encoder) {
    const Metadata sources = chat::templatesIn(tokenizer.files());
    if (sources.empty())
      refuse("the tokenizer has no chat template, as is usual for a base model; give one with "
             "--chat-template FILE, or take the model's instruct version");
    if (!sources.contains(chat::kDefaultTemplate))
      refuse("none of the tokenizer's chat templates is named '{}'; give one with "
             "--chat-template FILE",
             chat::kDefaultTemplate);
    const auto markers = markersOf(encoder->spec());
    const auto parse = [&](const char* name, std::optional<ChatTemplate>& parsed) {
      try {
        if (const auto source = sources.find(name); source != sources.end())
          parsed.emplace(source->second, tokenizer, markers);
        return std::string();
      } catch (const InputError& error) {
        return fmt::format("cannot use the chat template{}: {}",
                           name == kToolTemplate ? " for tools" : "", error.what());
      }
    };
    if (const std::string fault = parse(chat::kDefaultTemplate, usual); !fault.empty())
      throw InputError(fault);
    toolFault = parse(kToolTemplate, forTools);
  }

  const ChatTemplate& templateFor(const chat::Record& record) const {
    if (!record.variables.contains("tools"))
      return *usual;
    if (!toolFault.empty())
      throw InputError(toolFault);
    return forTools ? *forTools : *usual;
  }

  void warnOnce(const std::string& message) const {
    const std::scoped_lock lock(mutex);
    if (warned.insert(message).second)
      warn(message);
  }

  std::shared_ptr<const Encoder> encoder;
  std::optional<ChatTemplate> usual;
  std::optional<ChatTemplate> forTools;
  /// Why the template for tools does not parse. That matters only to a chat with tools.
  std::string toolFault;
  mutable std::mutex mutex;
  mutable std::set<std::string> warned;
};

ChatEncoder::ChatEncoder(const Tokenizer& tokenizer) : impl_(std::make_shared<Impl>(tokenizer)) {}

EncodedChat ChatEncoder::encode(const OrderedJson& record) const {
  const chat::Record read = chat::readRecord(record);
  if (std::none_of(read.messages.begin() + read.firstLearnt, read.messages.end(),
                   [](const OrderedJson& message) {
                     return message["role"] == "assistant" && !isUnweighted(message);
                   }))
    refuse("{} has no message of the assistant{}, so there is nothing to learn",
           read.firstLearnt > 0 ? "the completion" : "the chat",
           std::ranges::any_of(read.messages, isUnweighted) ? " with a weight of 1" : "");
  const ChatTemplate& format = impl_->templateFor(read);
  chat::Rendering rendering = format.render(read, /*promptsReply=*/false);
  std::vector<Extent> replies = findReplies(format, rendering, read.firstLearnt);
  std::erase_if(replies, [](const Extent& reply) { return reply.begin == reply.end; });
  dropUnweighted(replies, rendering.text, read);
  EncodedChat result;
  result.ids = impl_->encoder->encodeGuarded(rendering.text.view(), bytesOfRecord(rendering.text),
                                             format.closers(), replies);
  for (const auto& [begin, end] : replies) {
    if (!result.learnt.empty() && std::cmp_less_equal(begin, result.learnt.back().end))
      result.learnt.back().end = static_cast<int64_t>(end);
    else if (begin < end)
      result.learnt.push_back({static_cast<int64_t>(begin), static_cast<int64_t>(end)});
  }
  if (result.learnt.empty())
    refuse("the chat template leaves nothing of the assistant's to learn");
  for (const std::string& omission : chat::omissionsIn(rendering.text, format, read))
    impl_->warnOnce(omission);
  const auto isClosed = [&](TokenRange reply) { return format.closes(result.ids[reply.end - 1]); };
  if (!format.endOfTurn() && !format.marksGeneration() &&
      std::ranges::none_of(result.learnt, isClosed))
    impl_->warnOnce("no token ends a reply in the chat template, so the model cannot learn to "
                    "stop; let the template write {{ eos_token }} after each reply");
  return result;
}

std::string ChatEncoder::render(const OrderedJson& record, bool promptsReply) const {
  const chat::Record read = chat::readRecord(record);
  return std::string(impl_->templateFor(read).render(read, promptsReply).text.view());
}

std::vector<int32_t> ChatEncoder::prompt(const OrderedJson& record) const {
  const chat::Record read = chat::readRecord(record);
  const ChatTemplate& format = impl_->templateFor(read);
  const jinja::Text text = format.render(read, /*promptsReply=*/true).text;
  std::vector<Extent> none;
  return impl_->encoder->encodeGuarded(text.view(), bytesOfRecord(text), format.closers(), none);
}

std::optional<int32_t> ChatEncoder::endOfTurn() const { return impl_->usual->endOfTurn(); }

const std::string& ChatEncoder::endText() const { return impl_->usual->endText(); }

// This member is defined here since it needs the template parsed, which the tokenizer cannot do.
Tokenizer Tokenizer::withChatTemplate(const std::string& source) const {
  const auto changed = std::make_shared<Impl>(*impl_);
  changed->files = chat::withOnlyTemplate(files(), source);
  Tokenizer copy = *this;
  copy.impl_ = changed;
  if (const std::optional<int32_t> end = ChatEncoder(copy).endOfTurn();
      end && std::ranges::count(stops(), *end) == 0) {
    std::vector<int32_t> ends = stops();
    ends.push_back(*end);
    changed->setEnds(std::move(ends), std::nullopt);
  }
  return copy;
}

} // namespace ingot
