// Where the assistant's turns lie in the text of a chat.
#pragma once

#include "training/chat/chat_template.h"
#include "training/text/encoder.h"

namespace ingot::chat {

/// The bytes that are learnt of the messages from `firstLearnt` on, in ascending order: what the
/// template's generation tags mark, or else each reply from the end of its generation prompt
/// through its end-of-turn token. Throws an InputError where that cannot be told.
std::vector<Extent> findReplies(const ChatTemplate& format, Rendering& chat, size_t firstLearnt);

} // namespace ingot::chat
