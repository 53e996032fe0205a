#include "training/jinja/print.h"

#include "runtime/base/unicode.h"
#include "training/jinja/operators.h"

#include <utf8proc.h>

#include <charconv>
#include <cmath>

namespace ingot::jinja {

namespace {

std::string printReal(double number) {
  const std::string digits = std::isnan(number) ? "nan" : fmt::format("{}", number);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

/// Appends `text` in quotes. `escape` gives what stands for a character, or nothing to keep it.
template <class Escape> void quote(const Text& text, char mark, Text& out, const Escape& escape) {
  out.append({&mark, 1});
  text.forEachRun(text.view(), [&](std::string_view run, Source source) {
    size_t done = 0;
    for (size_t at = 0; at < run.size();) {
      if (const char byte = run[at]; byte >= ' ' && byte <= '~' && byte != mark && byte != '\\') {
        ++at;
        continue;
      }
      const auto [code, bytes] = firstCharacter(run.substr(at));
      const std::string escaped =
          code == mark || code == '\\' ? std::string{'\\', run[at]} : escape(code);
      if (!escaped.empty()) {
        out.append(run.substr(done, at - done), source);
        out.append(escaped, source);
        done = at + bytes;
      }
      at += bytes;
    }
    out.append(run.substr(done), source);
  });
  out.append({&mark, 1});
}

/// The escape of one of the `controls` by its letter, or nothing.
std::string escapeByLetter(int32_t code, std::string_view controls, std::string_view letters) {
  const size_t at = code < ' ' ? controls.find(static_cast<char>(code)) : std::string_view::npos;
  return at == std::string_view::npos ? "" : std::string{'\\', letters[at]};
}

std::string escapeForPython(int32_t code) {
  if (std::string escaped = escapeByLetter(code, "\t\n\r", "tnr"); !escaped.empty())
    return escaped;
  const utf8proc_category_t category = utf8proc_category(code);
  if (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS)
    return "";
  if (code <= 0xff)
    return fmt::format("\\x{:02x}", code);
  return code <= 0xffff ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string escapeForJson(int32_t code, bool isAscii) {
  if (std::string escaped = escapeByLetter(code, "\b\t\n\f\r", "btnfr"); !escaped.empty())
    return escaped;
  if (code >= ' ' && !isAscii)
    return "";
  if (code <= 0xffff)
    return fmt::format("\\u{:04x}", code);
  code -= 0x10000;
  return fmt::format("\\u{:04x}\\u{:04x}", 0xd800 + (code / 0x400), 0xdc00 + (code % 0x400));
}

void printRepr(const Value& value, Text& out, Budget& budget) {
  if (value.is(Kind::undefined))
    return out.append("Undefined");
  if (!value.is(Kind::string))
    return print(value, out, budget);
  const std::string_view text = value.view();
  budget.spendOnBytes(value.text().footprint());
  const bool prefersDouble =
      text.find('\'') != std::string_view::npos && text.find('"') == std::string_view::npos;
  quote(value.text(), prefersDouble ? '"' : '\'', out, escapeForPython);
}

void printContainer(const Value& value, Text& out, Budget& budget) {
  const char* separator = "";
  const auto next = [&](const Value& item) {
    budget.spend(1);
    out.append(std::exchange(separator, ", "));
    printRepr(item, out, budget);
  };
  if (value.is(Kind::dict)) {
    out.append("{");
    for (const auto& [key, item] : value.entries()) {
      next(key);
      separator = ": ";
      next(item);
    }
    return out.append("}");
  }
  const bool isTuple = value.flavor() == Flavor::tuple;
  out.append(isTuple ? "(" : "[");
  std::ranges::for_each(value.items(), next);
  if (isTuple && value.items().size() == 1)
    out.append(",");
  out.append(isTuple ? ")" : "]");
}

bool isPrintableContainer(const Value& value) {
  return (value.is(Kind::dict) || value.is(Kind::list)) &&
         (value.flavor() == Flavor::plain || value.flavor() == Flavor::tuple);
}

struct JsonWriter {
  void write(const Value& value, int level) {
    budget.spend(1);
    budget.spendOnBytes(style.itemSeparator.size() + style.keySeparator.size());
    if (value.is(Kind::string)) {
      budget.spendOnBytes(value.text().footprint());
      quote(value.text(), '"', out,
            [&](int32_t code) { return escapeForJson(code, style.isAscii); });
    } else if (!isPrintableContainer(value)) {
      out.append(scalarOf(value));
    } else if (value.is(Kind::list)) {
      writeAll("[]", value.items(), level, [&](const Value& item) { write(item, level + 1); });
    } else {
      const Entries sorted =
          style.sortsKeys ? sortedByKey(value.entries(), /*isReversed=*/false, budget) : Entries();
      writeAll("{}", style.sortsKeys ? sorted : value.entries(), level, [&](const auto& entry) {
        write(entry.first.is(Kind::string) ? entry.first : Value::string(scalarOf(entry.first)), 0);
        out.append(style.keySeparator);
        write(entry.second, level + 1);
      });
    }
  }

  static std::string scalarOf(const Value& value) {
    if (value.is(Kind::none))
      return "null";
    if (value.is(Kind::boolean))
      return value.isTrue() ? "true" : "false";
    if (value.is(Kind::integer))
      return std::to_string(value.integer());
    if (!value.is(Kind::real))
      value.refuseAs("a JSON value");
    if (std::isinf(value.real()))
      return value.real() > 0 ? "Infinity" : "-Infinity";
    return std::isnan(value.real()) ? "NaN" : printReal(value.real());
  }

  void startLine(int level) {
    if (!style.indent)
      return;
    budget.spendOnBytes(level * (style.indent->size() + 1));
    out.append("\n");
    for (int i = 0; i < level; ++i)
      out.append(*style.indent);
  }

  template <class Range, class Writer>
  void writeAll(std::string_view brackets, const Range& range, int level, const Writer& writeOne) {
    out.append(brackets.substr(0, 1));
    for (const auto& element : range) {
      if (&element != &range.front())
        out.append(style.itemSeparator);
      startLine(level + 1);
      writeOne(element);
    }
    if (!range.empty())
      startLine(level);
    out.append(brackets.substr(1));
  }

  const JsonStyle& style;
  Budget& budget;
  Text out = {};
};

const Value& argumentAt(std::span<const Value> arguments, size_t index) {
  if (index >= arguments.size())
    refuse("the format has more fields than the {} arguments", arguments.size());
  return arguments[index];
}

} // namespace

void print(const Value& value, Text& out, Budget& budget) {
  if (value.is(Kind::string)) {
    budget.spendOnBytes(value.text().footprint());
    out.append(value.text());
  } else if (value.is(Kind::none)) {
    out.append("None");
  } else if (value.is(Kind::boolean)) {
    out.append(value.isTrue() ? "True" : "False");
  } else if (value.isNumber()) {
    out.append(value.is(Kind::real) ? printReal(value.real()) : std::to_string(value.integer()));
  } else if (isPrintableContainer(value)) {
    printContainer(value, out, budget);
  } else if (!value.is(Kind::undefined)) {
    refuse("printing {} is not supported", value.typeName());
  }
}

Value stringOf(const Value& value, Budget& budget) {
  if (value.is(Kind::string))
    return value;
  Text text;
  print(value, text, budget);
  return Value(std::move(text));
}

Text toJson(const Value& value, const JsonStyle& style, Budget& budget) {
  JsonWriter writer{style, budget};
  writer.write(value, 0);
  return std::move(writer.out);
}

Text formatPercent(const Text& pattern, std::span<const Value> arguments, Budget& budget) {
  Text out;
  size_t used = 0;
  std::string_view rest = pattern.view();
  for (size_t at = 0; (at = rest.find('%')) < rest.size(); rest.remove_prefix(at + 2)) {
    out.append(pattern, rest.substr(0, at));
    const std::string_view field = rest.substr(at, 2);
    if (field == "%%")
      out.append(pattern, field.substr(1));
    else if (field == "%s")
      print(argumentAt(arguments, used++), out, budget);
    else if (field == "%r")
      printRepr(argumentAt(arguments, used++), out, budget);
    else if (field == "%d")
      out.append(std::to_string(argumentAt(arguments, used++).integer()));
    else
      refuse("formats other than %s, %r and %d are not supported");
  }
  if (used < arguments.size())
    refuse("the format has fewer fields than the {} arguments", arguments.size());
  out.append(pattern, rest);
  return out;
}

Text formatBraces(const Text& pattern, std::span<const Value> arguments, const Value& keywords,
                  Budget& budget) {
  Text out;
  size_t used = 0;
  std::string_view rest = pattern.view();
  for (size_t at = 0; (at = rest.find_first_of("{}")) < rest.size();) {
    budget.spend(1 + keywords.entries().size());
    const bool isDoubled = at + 1 < rest.size() && rest[at + 1] == rest[at];
    out.append(pattern, rest.substr(0, at + (isDoubled ? 1 : 0)));
    const size_t close = isDoubled ? at + 1 : rest.find('}', at);
    if (close == at || close == std::string_view::npos)
      refuse("the format has a single brace");
    const std::string_view field = rest.substr(at + 1, close - at - 1);
    rest.remove_prefix(close + 1);
    if (isDoubled)
      continue;
    size_t index = field.empty() ? used++ : SIZE_MAX;
    if (std::from_chars(field.begin(), field.end(), index).ptr == field.end())
      print(argumentAt(arguments, index), out, budget);
    else if (const Value* named = keywords.find(field))
      print(*named, out, budget);
    else
      refuse("the format field '{:.100}' names no argument, or is not supported", field);
  }
  out.append(pattern, rest);
  return out;
}

} // namespace ingot::jinja
