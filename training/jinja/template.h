// The subset of Jinja that chat templates use, with transformers' settings: `trim_blocks`,
// `lstrip_blocks`, loop controls, the immutable sandbox and no escaping.
#pragma once

#include "training/jinja/budget.h"
#include "training/jinja/value.h"

namespace ingot::jinja {

struct Syntax;

/// Threads may share one. All errors are InputErrors that start with the template's line.
class Template {
public:
  explicit Template(std::string_view source);

  /// `variables` have strings for keys, and a later one wins.
  Text render(const Entries& variables, Budget& budget) const;
  /// Whether the template has {% generation %} tags.
  bool marksGeneration() const;

private:
  std::shared_ptr<const Syntax> syntax_;
};

} // namespace ingot::jinja
