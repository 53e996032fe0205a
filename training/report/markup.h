// The bits of HTML that a report is made of. Every text that goes in is escaped.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot::report {

std::string escaped(std::string_view text);
/// `<tag>text</tag>`
std::string element(std::string_view tag, std::string_view text);

using Cells = std::vector<std::string>;
/// The first row holds the headings. The first `words` columns are aligned left, and the rest
/// right. The first `marked` rows under the headings stand out.
std::string table(const std::vector<Cells>& rows, size_t words, size_t marked = 0);

} // namespace ingot::report
