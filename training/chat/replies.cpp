// Without generation tags, a reply starts where the prompt for it would end. Rendering that prompt
// for each reply would take quadratic time, and would not give a prefix of the chat's text where
// the template rewrites earlier turns. So the prompt is rendered of the last few messages only, and
// just its tail is compared: what follows the last byte that came from the message before the
// reply. Each byte's origin also proves that a reply holds all of its own text and none of
// another's.

#include "training/chat/replies.h"

#include "training/jinja/print.h"
#include "training/jinja/strings.h"

namespace ingot::chat {

namespace {

using jinja::Text;

constexpr size_t kNowhere = std::string_view::npos;

/// Bytes that came from the record.
struct DataRun {
  size_t begin;
  size_t end;
  int32_t origin;
};

std::vector<DataRun> dataIn(const Text& text) {
  std::vector<DataRun> runs;
  size_t at = 0;
  text.forEachRun(text.view(), [&](std::string_view bytes, jinja::Source source) {
    if (source.origin != jinja::kTemplate)
      runs.push_back({at, at + bytes.size(), source.origin});
    at += bytes.size();
  });
  return runs;
}

/// Where the last byte of that message ends, or kNowhere.
size_t endOfMessage(const Text& text, size_t message) {
  size_t end = kNowhere;
  for (const DataRun& run : dataIn(text))
    end = std::cmp_equal(run.origin, message) ? run.end : end;
  return end;
}

bool isBlank(std::string_view text) { return text.find_first_not_of(" \t\r\n") == kNowhere; }

bool isSystem(std::string_view role) { return role == "system" || role == "developer"; }

/// The length of what both texts start with, short of a tag such as <think> that it would split.
size_t sharedLength(std::string_view a, std::string_view b) {
  const size_t length = std::ranges::mismatch(a, b).in1 - a.begin();
  const size_t bracket = a.substr(0, length).find_last_of("<>");
  return length < a.size() && bracket != kNowhere && a[bracket] == '<' ? bracket : length;
}

class ReplyFinder {
public:
  ReplyFinder(const ChatTemplate& format, Rendering& chat)
      : format_(format), chat_(chat), text_(chat.text.view()), data_(dataIn(chat.text)),
        ends_(chat.messages.size(), kNowhere) {
    for (const DataRun& run : data_) {
      if (run.origin >= 0)
        ends_[run.origin] = run.end;
    }
    while (systems_ < ends_.size() && isSystem(chat.roleOf(systems_)))
      ++systems_;
  }

  std::vector<Extent> marked(size_t firstLearnt) const {
    size_t promptEnd = 0;
    for (size_t message = 0; message < firstLearnt; ++message)
      promptEnd = isAnchor(message) ? std::max(promptEnd, ends_[message]) : promptEnd;
    std::vector<Extent> extents;
    size_t at = 0;
    chat_.text.forEachRun(text_, [&](std::string_view bytes, jinja::Source source) {
      if (source.isGenerated && (extents.empty() || extents.back().end < at))
        extents.push_back({at, at});
      at += bytes.size();
      if (source.isGenerated)
        extents.back().end = at;
    });
    std::erase_if(extents, [&](const Extent& extent) { return extent.begin < promptEnd; });
    return extents;
  }

  std::vector<Extent> inferred(size_t firstLearnt) {
    std::vector<Extent> extents;
    // The last user's and assistant's messages so far.
    size_t user = kNowhere;
    size_t assistant = kNowhere;
    for (reply_ = 0; reply_ < ends_.size(); ++reply_) {
      const std::string_view role = chat_.roleOf(reply_);
      if (role == "assistant" && reply_ >= firstLearnt) {
        extents.push_back(locate(extents.empty() ? 0 : extents.back().end));
        addLateText(extents);
      }
      if (role == "user") {
        user = reply_;
        assistant = kNowhere;
      } else if (role == "assistant") {
        assistant = reply_;
      }
      if (isAnchor(reply_))
        anchor_ = {reply_, user, assistant};
    }
    return extents;
  }

private:
  /// The last message before the reply that has left bytes in the text, and the last user's and
  /// assistant's messages up to that.
  struct Anchor {
    size_t message;
    size_t user;
    size_t assistant;
  };

  /// Templates move system messages around.
  bool isAnchor(size_t message) const {
    return ends_[message] != kNowhere && !isSystem(chat_.roleOf(message));
  }

  /// The messages before the reply, without those between the system's and the last exchange.
  jinja::Items recentMessages() const {
    const auto begin = chat_.messages.begin();
    jinja::Items recent(begin, begin + systems_);
    if (anchor_->assistant != kNowhere)
      recent.push_back(begin[anchor_->user]);
    recent.insert(recent.end(),
                  begin + (anchor_->assistant == kNowhere ? anchor_->user : anchor_->assistant),
                  begin + reply_);
    return recent;
  }

  Extent locate(size_t earliest) {
    const auto attempt = [&](auto&& find) -> std::optional<Extent> {
      try {
        const std::optional<Extent> extent = find();
        return extent && extent->begin >= earliest ? extent : std::nullopt;
      } catch (const InputError&) {
        // A template may refuse a part of a chat that it takes as a whole.
        if (chat_.budget.isExhausted())
          throw;
        return std::nullopt;
      }
    };
    std::optional<Extent> extent;
    if (anchor_ && anchor_->user != kNowhere)
      extent = attempt([&] { return after(recentMessages()); });
    if (!extent)
      extent =
          attempt([&] { return after({chat_.messages.begin(), chat_.messages.begin() + reply_}); });
    if (!extent && !anchor_)
      extent = attempt([&] { return opening(); });
    if (!extent)
      refuse("cannot tell where the chat template puts message {}, the assistant's; give a "
             "--chat-template that marks replies with {{% generation %}} and {{% endgeneration %}}",
             reply_ + 1);
    return *extent;
  }

  /// A template may put the text of a reply that calls tools after the tools' results.
  void addLateText(std::vector<Extent>& extents) {
    if (ends_[reply_] == kNowhere || ends_[reply_] <= extents.back().end)
      return;
    Text calls;
    if (const jinja::Value* value = chat_.messages[reply_].find("tool_calls"))
      print(*value, calls, chat_.budget);
    for (auto run = firstRunAfter(extents.back().end);
         run != data_.end() && run->end <= ends_[reply_]; ++run) {
      chat_.budget.spendOnBytes(calls.size() + 16);
      if (std::cmp_not_equal(run->origin, reply_) || run->begin < extents.back().end ||
          jinja::search(calls.view(), text_.substr(run->begin, run->end - run->begin)) != kNowhere)
        continue;
      const std::vector<Marker> next =
          format_.markersIn(chat_.text, run->end, startOfData(run->end));
      const bool isClosed =
          !next.empty() && next[0].begin == run->end && format_.closes(next[0].id);
      extents.push_back({run->begin, isClosed ? next[0].end : run->end});
    }
  }

  std::vector<DataRun>::const_iterator firstRunAfter(size_t offset) const {
    return std::ranges::upper_bound(data_, offset, {}, &DataRun::end);
  }

  /// Where the reply's own text starts, from `offset` on; or else where another's does.
  size_t startOfData(size_t offset) const {
    const auto run = firstRunAfter(offset);
    return run == data_.end() ? text_.size() : std::max(offset, run->begin);
  }

  /// The reply, if it is the answer to `history`.
  std::optional<Extent> after(jinja::Items history) {
    const Text prompt = format_.renderWith(chat_, history, /*promptsReply=*/true);
    const auto tailOf = [&](const Text& text) -> std::optional<std::string_view> {
      const size_t end = anchor_ ? endOfMessage(text, anchor_->message) : 0;
      return end == kNowhere ? std::nullopt : std::optional(text.view().substr(end));
    };
    const std::optional<std::string_view> tail = tailOf(prompt);
    if (!tail)
      return std::nullopt;
    const size_t from = anchor_ ? ends_[anchor_->message] : 0;
    size_t length = sharedLength(*tail, text_.substr(from));
    // A prompt may open the reply with tags, such as <think>, that a finished turn lacks.
    if (const std::string_view missing = tail->substr(length); !isBlank(missing)) {
      const Text closed = format_.renderWith(chat_, history, /*promptsReply=*/false);
      const size_t header = sharedLength(*tail, tailOf(closed).value_or(*tail));
      const char first = missing[missing.find_first_not_of(" \t\r\n")];
      if (length <= header || (first != '<' && first != '['))
        return std::nullopt;
      length = std::min(length, startOfData(from + header) - from);
    }
    for (auto run = firstRunAfter(from); run != data_.end() && run->begin < from + length; ++run) {
      // Only the prompt's own opening, such as <think>, may be skipped of the reply's text.
      if (std::cmp_equal(run->origin, reply_) && run->end < from + length)
        return std::nullopt;
    }
    return through(from + length, std::move(history), prompt);
  }

  /// A reply that no message precedes. Few templates give a prompt for that, so the one that
  /// follows a user's message is sought.
  std::optional<Extent> opening() {
    using jinja::Value;
    const auto own = std::ranges::find(data_, static_cast<int32_t>(reply_), &DataRun::origin);
    jinja::Items history(chat_.messages.begin(), chat_.messages.begin() + systems_);
    history.emplace_back(jinja::Entries{{Value::string("role"), Value::string("user")},
                                        {Value::string("content"), Value::string("?")}});
    const Text prompt = format_.renderWith(chat_, history, /*promptsReply=*/true);
    const Text closed = format_.renderWith(chat_, history, /*promptsReply=*/false);
    std::string_view header = prompt.view().substr(sharedLength(prompt.view(), closed.view()));
    const size_t from = own == data_.begin() ? 0 : std::prev(own)->end;
    for (; own != data_.end() && !isBlank(header);
         header = header.substr(0, header.find('<') == kNowhere ? 0 : header.rfind('<'))) {
      if (const size_t at = text_.substr(from, own->begin - from).rfind(header); at != kNowhere)
        return through(from + at + header.size(), std::move(history), prompt);
    }
    return std::nullopt;
  }

  /// The reply that starts at `begin`, which `prompt`, the text of `history`, would ask for.
  std::optional<Extent> through(size_t begin, jinja::Items history, const Text& prompt) {
    // The reply's own text ends at `own`, and that of the next message starts at `limit`.
    size_t own = begin;
    auto run = firstRunAfter(begin);
    for (; run != data_.end() && std::cmp_equal(run->origin, reply_); ++run)
      own = run->end;
    const size_t limit = run == data_.end() ? text_.size() : std::max(begin, run->begin);
    // A tool's result may repeat the name in the call.
    const bool callsTools = chat_.messages[reply_].find("tool_calls") != nullptr;
    if (ends_[reply_] != kNowhere && (callsTools ? own == begin : ends_[reply_] != own))
      return std::nullopt;
    const std::vector<Marker> markers = format_.markersIn(chat_.text, begin, limit);
    const auto next = std::ranges::lower_bound(markers, own, {}, &Marker::begin);
    if (!callsTools && next != markers.end() && next->begin == own && format_.closes(next->id))
      return Extent{begin, next->end};

    // Where the reply is a chat's last, nothing of a later turn follows it.
    history.push_back(chat_.messages[reply_]);
    const Text alone = format_.renderWith(chat_, std::move(history), /*promptsReply=*/false);
    size_t from = endOfMessage(alone, reply_);
    from = from == kNowhere ? sharedLength(alone.view(), prompt.view()) : from;
    std::string_view tail = alone.view().substr(from);
    std::optional<size_t> end;
    if (const std::optional<Marker> closer = closerIn(alone, from)) {
      tail = tail.substr(0, closer->begin - from);
      end = endOfCloser(closer->id, markers, own);
    }
    if (const size_t shared = sharedLength(tail, text_.substr(own, limit - own));
        !end && isBlank(tail.substr(shared)))
      end = own + shared;
    if (!end)
      return std::nullopt;
    // In some formats, the token that opens the next turn is what ends this one.
    const auto following = std::ranges::upper_bound(markers, *end, {}, &Marker::end);
    const bool isClosed = following != markers.begin() && std::prev(following)->end == *end &&
                          format_.closes(std::prev(following)->id);
    if (!isClosed && following != markers.end() && format_.closes(following->id) &&
        following->begin >= *end && isBlank(text_.substr(*end, following->begin - *end)))
      end = following->end;
    return Extent{begin, *end};
  }

  /// The token that ends the last reply of `text`, whose own bytes end at `from`.
  std::optional<Marker> closerIn(const Text& text, size_t from) const {
    const std::vector<Marker> markers = format_.markersIn(text, from, text.size());
    for (const Marker& marker : markers) {
      if (format_.closes(marker.id))
        return marker;
    }
    if (!markers.empty() && isBlank(text.view().substr(markers.back().end)))
      return markers.back();
    return std::nullopt;
  }

  /// Where that token ends the reply among `markers`, or else another that ends turns does.
  std::optional<size_t> endOfCloser(int32_t id, const std::vector<Marker>& markers,
                                    size_t own) const {
    std::optional<size_t> earlier;
    std::optional<size_t> other;
    for (const Marker& marker : markers) {
      if (marker.id == id && marker.begin >= own)
        return other.value_or(marker.end);
      if (marker.id == id && chat_.messages[reply_].find("tool_calls"))
        earlier = marker.end;
      else if (!other && marker.begin >= own && format_.closes(marker.id))
        other = marker.end;
    }
    return earlier ? earlier : other;
  }

  const ChatTemplate& format_;
  Rendering& chat_;
  std::string_view text_;
  std::vector<DataRun> data_;
  /// Where each message's last byte ends, or kNowhere.
  std::vector<size_t> ends_;
  /// The number of system messages that the chat starts with.
  size_t systems_ = 0;
  size_t reply_ = 0;
  std::optional<Anchor> anchor_;
};

} // namespace

std::vector<Extent> findReplies(const ChatTemplate& format, Rendering& chat, size_t firstLearnt) {
  ReplyFinder finder(format, chat);
  return format.marksGeneration() ? finder.marked(firstLearnt) : finder.inferred(firstLearnt);
}

} // namespace ingot::chat
