#pragma once

#include "tests/runtime/scratch_files.h"

#include <ingot/tokenizer.h>

namespace ingot::test {

/// Bytes, with a template that writes the contents and the calls alone, and a newline at the end.
inline Tokenizer plainChatTokenizer() {
  const ScratchFiles folder;
  folder.write("tokenizer.json", Tokenizer::bytes().json());
  folder.write("chat_template.jinja", R"({% for m in messages %}
{% if m.role == 'assistant' %}{% generation %}{{ m.content or '' }}
{%- for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}{% endgeneration %}
{% else %}{{ m.content }}{% endif %}
{% endfor %}{{ '\n' }})");
  return Tokenizer::load(folder.path());
}

} // namespace ingot::test
