#include "training/report/markup.h"

#include <fmt/core.h>

namespace ingot::report {

std::string escaped(std::string_view text) {
  std::string markup;
  for (const char byte : text) {
    if (std::string_view("<>&\"'").find(byte) != std::string_view::npos)
      markup += fmt::format("&#{};", static_cast<int>(byte));
    else
      markup += byte;
  }
  return markup;
}

std::string element(std::string_view tag, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>\n", tag, escaped(text));
}

std::string table(const std::vector<Cells>& rows, size_t words, size_t marked) {
  std::string markup = "<table>\n";
  for (const Cells& row : rows) {
    const size_t number = &row - rows.data();
    markup += number > 0 && number <= marked ? "<tr class=marked>" : "<tr>";
    for (size_t i = 0; i < row.size(); ++i)
      markup += fmt::format("<{0}{1}>{2}</{0}>", number == 0 ? "th" : "td",
                            i < words ? "" : " class=number", escaped(row[i]));
    markup += "</tr>\n";
  }
  return markup + "</table>\n";
}

} // namespace ingot::report
