#pragma once

#include "training/chat/chat_template.h"

namespace ingot::chat {

/// A warning for each kind of thing that the record has, and the template's `text` of it lacks.
std::vector<std::string> omissionsIn(const jinja::Text& text, const ChatTemplate& format,
                                     const Record& record);

} // namespace ingot::chat
