// Moving, comparing and selecting.

#include "tests/simulated_gpu/ptx/instructions/families.h"
#include "tests/simulated_gpu/ptx/instructions/float_modes.h"
#include "tests/simulated_gpu/ptx/lanewise.h"

#include <cmath>

namespace ingot::sim {

namespace {

/// `mov.b64 whole, {low, high}`.
void pack(Decoder& d, uint32_t bits) {
  const std::span<const syntax::Operand> parts = d.elements(1);
  const uint32_t width = bits / parts.size();
  for (uint32_t at = 0; const syntax::Operand& part : parts) {
    const Register word = d.result(0) + at / 32;
    assign(
        d, word,
        [](uint32_t below, uint32_t value, uint32_t shift) {
          return (below & ((1U << (shift % 32)) - 1)) | (value << (shift % 32));
        },
        word, d.source(part), d.constant(at));
    at += width;
  }
}

/// `mov.b64 {low, high}, whole`.
void unpack(Decoder& d, uint32_t bits) {
  const std::span<const syntax::Operand> parts = d.elements(0);
  const uint32_t width = bits / parts.size();
  for (uint32_t at = 0; const syntax::Operand& part : parts) {
    assign(
        d, d.result(part), [](uint32_t word, uint32_t shift) { return word >> (shift % 32); },
        d.source(1) + at / 32, d.constant(at));
    at += width;
  }
}

void mov(Decoder& d) {
  const Type type = d.type();
  if (d.elements(0).size() > 1)
    unpack(d, 8 * sizeOf(type));
  else if (d.elements(1).size() > 1)
    pack(d, 8 * sizeOf(type));
  else
    forWord(type, [&]<class T>(T) { define(d, [](T a) { return a; }); });
}

void selp(Decoder& d) {
  forWord(d.type(),
          [&]<class T>(T) { define(d, [](T a, T b, bool first) { return first ? a : b; }); });
}

/// A test is the set of outcomes for which it holds.
struct Test {
  std::string_view name;
  uint32_t outcomes;
};

constexpr uint32_t kLess = 1;
constexpr uint32_t kEqual = 2;
constexpr uint32_t kGreater = 4;
constexpr uint32_t kUnordered = 8;

constexpr Test kComparisons[] = {{"eq", kEqual},
                                 {"ne", kLess | kGreater},
                                 {"lt", kLess},
                                 {"le", kLess | kEqual},
                                 {"gt", kGreater},
                                 {"ge", kGreater | kEqual},
                                 {"lo", kLess},
                                 {"ls", kLess | kEqual},
                                 {"hi", kGreater},
                                 {"hs", kGreater | kEqual},
                                 {"equ", kEqual | kUnordered},
                                 {"neu", kLess | kGreater | kUnordered},
                                 {"ltu", kLess | kUnordered},
                                 {"leu", kLess | kEqual | kUnordered},
                                 {"gtu", kGreater | kUnordered},
                                 {"geu", kGreater | kEqual | kUnordered},
                                 {"num", kLess | kEqual | kGreater},
                                 {"nan", kUnordered}};

template <class T> uint32_t compare(T a, T b) {
  if (a == b)
    return kEqual;
  return a < b ? kLess : a > b ? kGreater : kUnordered;
}

void setp(Decoder& d) {
  Decoder::require(d.operandCount() == 3);
  const Type type = d.type();
  const Register outcomes = d.constant(d.oneOf(kComparisons).outcomes);
  FloatModes modes(d);
  const Register lhs = modes.source(1, type);
  const Register rhs = modes.source(2, type);
  forType<uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t, float, double>(
      type, [&]<class T>(T) {
        assign(
            d, d.result(0), [](T a, T b, uint32_t holds) { return (compare(a, b) & holds) != 0; },
            lhs, rhs, outcomes);
      });
}

/// Outcomes of comparing the magnitude with infinity.
constexpr Test kClasses[] = {{"finite", kLess},
                             {"infinite", kEqual},
                             {"number", kLess | kEqual},
                             {"notanumber", kUnordered}};

void testp(Decoder& d) {
  const Register outcomes = d.constant(d.oneOf(kClasses).outcomes);
  forType<float, double>(d.type(), [&]<class T>(T) {
    assign(
        d, d.result(0),
        [](T a, uint32_t holds) { return (compare<T>(std::abs(a), INFINITY) & holds) != 0; },
        d.source(1), outcomes);
  });
}

constexpr Opcode kOpcodes[] = {{"mov", mov}, {"selp", selp}, {"setp", setp}, {"testp", testp}};

} // namespace

std::span<const Opcode> moveOpcodes() { return kOpcodes; }

} // namespace ingot::sim
