#include "tests/chat/formats.h"

namespace ingot::test {
namespace {

class Jinja : public ChatTest {
protected:
  std::string render(const std::string& source) const {
    Json record = exchange({"Hi"});
    record["chat_template_kwargs"] = reference.at("variables");
    return formatOf(source).render(record.dump());
  }

  const Json reference = Json::parse(std::ifstream("fixtures/jinja_reference.json"));
};

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i)
    all += text;
  return all;
}

TEST_F(Jinja, RendersAndFailsAsJinja2Does) {
  for (const Json& pair : reference.at("cases")) {
    SCOPED_TRACE(pair[0]);
    if (pair[1].is_null())
      EXPECT_REFUSED("stops at its line 1", render(pair[0]));
    else
      EXPECT_NO_THROW(EXPECT_EQ(render(pair[0]), pair[1].get<std::string>()));
  }
}

TEST_F(Jinja, RefusesWhatItLacksWithTheLine) {
  EXPECT_REFUSED("line 2: the tag 'include' is not", render("a\n{% include 'b' %}"));
  EXPECT_REFUSED("line 3: the filter 'wordwrap' is not", render("{#\n#}{{ s\n| wordwrap }}"));
  EXPECT_REFUSED("line 1: the test 'escaped' is not", render("{{ s is escaped }}"));
  EXPECT_REFUSED("line 2: the method 'zfill' of a string is not", render("\n{{ s.zfill(3) }}"));
  EXPECT_REFUSED("recursive loops", render("{% for x in xs recursive %}{% endfor %}"));
  EXPECT_REFUSED("'varargs' is not", render("{% macro f() %}{{ varargs }}{% endmacro %}"));
  EXPECT_REFUSED("a macro within", render("{% for x in xs %}{% macro f() %}{% endmacro %}"));
  EXPECT_REFUSED("printing an iterator", render("{{ xs | select }}"));
  EXPECT_REFUSED("beyond 64 bits", render("{{ 2 ** 64 }}"));
}

TEST_F(Jinja, NamesTheLineOfAMistake) {
  EXPECT_REFUSED("line 2: there is no 'endif'", render("\n{% if s %}\n\na"));
  EXPECT_REFUSED("line 1: 'endfor' does not belong", render("{% if s %}{% endfor %}"));
  EXPECT_REFUSED("line 2: expected an expression, not '}}'", render("\n{{ 1 + }}"));
  EXPECT_REFUSED("line 1: a string is not closed", render("{{ 'a }}\n\n"));
  EXPECT_REFUSED("line 3: 'nobody' is undefined", render("\n\n{{ nobody.name }}"));
  EXPECT_REFUSED("line 2: Roles must alternate",
                 render("\n{{ raise_exception('Roles must alternate') }}"));
}

TEST_F(Jinja, LimitsStepsSizeAndDepth) {
  const std::string often = "{% set n = namespace(v=s) %}{% for i in range(100000) %}";
  EXPECT_REFUSED("steps", render(often + "{{ range(100000) | length }}{% endfor %}"));
  EXPECT_REFUSED("the limit of", render(often + "{% set n.v = n.v ~ n.v %}{% endfor %}"));
  EXPECT_REFUSED("steps", render("{{ s * 9000000000000000000 }}"));
  EXPECT_REFUSED("steps", render("{{ ('a' * 99999).replace('a', 'b' * 99999) }}"));
  EXPECT_REFUSED("the chat template writes", render("{{ s * 100000 }}"));
  EXPECT_REFUSED("nest deeper", render(often + "{% set n.v = [n.v] %}{% endfor %}"));
  EXPECT_REFUSED("storing a namespace", render(often + "{% set n.v = n %}{% endfor %}"));
  EXPECT_REFUSED("nest deeper", render("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"));
  EXPECT_REFUSED("nests deeper", render("{{ " + repeated("(", 9999) + " }}"));
  EXPECT_REFUSED("nests deeper", render("{{ s" + repeated("|trim", 9999) + " }}"));
  EXPECT_REFUSED("nests deeper", render(repeated("{% if s %}", 9999)));
}

} // namespace
} // namespace ingot::test
