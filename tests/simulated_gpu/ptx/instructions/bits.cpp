// Logic, shifts and bit fields.

#include "tests/simulated_gpu/ptx/instructions/families.h"
#include "tests/simulated_gpu/ptx/lanewise.h"

namespace ingot::sim {

namespace {

template <class T> constexpr uint32_t kBits = 8 * sizeof(T);

// A true predicate has its lowest bit set, so these two serve predicates as well.
void bitAnd(Decoder& d) {
  forWord(d.type(), [&]<class T>(T) { define(d, [](T a, T b) { return a & b; }); });
}

void bitOr(Decoder& d) {
  forWord(d.type(), [&]<class T>(T) { define(d, [](T a, T b) { return a | b; }); });
}

void bitXor(Decoder& d) {
  const Type type = d.type();
  if (type == Type::pred) // an immediate true may be -1
    define(d, [](bool a, bool b) { return a != b; });
  else
    forWord(type, [&]<class T>(T) { define(d, [](T a, T b) { return a ^ b; }); });
}

void bitNot(Decoder& d) {
  const Type type = d.type();
  if (type == Type::pred)
    define(d, [](bool a) { return !a; });
  else
    forWord(type, [&]<class T>(T) { define(d, [](T a) { return ~a; }); });
}

void lop3(Decoder& d) {
  d.expect("b32");
  define(d, [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (int row = 0; row < 8; ++row)
      if ((table >> row) & 1)
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  });
}

/// Unlike C++'s shifts, PTX's are defined for every distance.
template <class T> T shiftRight(T value, uint32_t distance) {
  if (std::is_unsigned_v<T> && distance >= kBits<T>)
    return 0;
  return static_cast<T>(value >> std::min(distance, kBits<T> - 1));
}

template <class T> T shiftLeft(T value, uint32_t distance) {
  return distance < kBits<T> ? value << distance : 0;
}

void shl(Decoder& d) {
  forWord(d.type(),
          [&]<class T>(T) { define(d, [](T a, uint32_t n) { return shiftLeft(a, n); }); });
}

void shr(Decoder& d) {
  forInteger(d.type(),
             [&]<class T>(T) { define(d, [](T a, uint32_t n) { return shiftRight(a, n); }); });
}

void funnelShift(Decoder& d) {
  d.expect("b32");
  const bool left = d.accept("l");
  const bool wrap = d.accept("wrap");
  Decoder::require((left || d.accept("r")) && (wrap || d.accept("clamp")));
  assign(
      d, d.result(0),
      [](uint32_t low, uint32_t high, uint32_t n, bool leftwards, bool wraps) {
        const uint32_t distance = wraps ? n % 32 : std::min(n, 32U);
        const uint32_t right = leftwards ? 32 - distance : distance;
        return shiftRight(low, right) | shiftLeft(high, 32 - right);
      },
      d.source(1), d.source(2), d.source(3), d.constant(left), d.constant(wrap));
}

void prmt(Decoder& d) {
  d.expect("b32");
  define(d, [](uint32_t low, uint32_t high, uint32_t selectors) {
    uint32_t result = 0;
    for (int i = 0; i < 4; ++i) {
      const uint32_t selector = selectors >> (4 * i);
      const uint32_t byte = ((selector & 4 ? high : low) >> (8 * (selector & 3))) & 0xff;
      const uint32_t sign = byte & 0x80 ? 0xff : 0;
      result |= (selector & 8 ? sign : byte) << (8 * i);
    }
    return result;
  });
}

template <class T> T extractField(T value, uint32_t start, uint32_t length) {
  const auto low = static_cast<std::make_unsigned_t<T>>(shiftRight(value, start));
  const uint32_t unused = kBits<T> - std::min(length, kBits<T>);
  return shiftRight(static_cast<T>(shiftLeft(low, unused)), unused);
}

void bfe(Decoder& d) {
  forType<uint32_t, int32_t, uint64_t, int64_t>(d.type(), [&]<class T>(T) {
    define(d, [](T a, uint8_t start, uint8_t length) { return extractField(a, start, length); });
  });
}

void bfi(Decoder& d) {
  forWord(d.type(), [&]<class T>(T) {
    define(d, [](T field, T base, uint8_t start, uint8_t length) {
      const T mask = shiftLeft(shiftLeft(T{1}, length) - 1, start);
      return (base & ~mask) | (shiftLeft(field, start) & mask);
    });
  });
}

void popc(Decoder& d) {
  forWord(d.type(), [&]<class T>(T) { define(d, [](T a) { return std::popcount(a); }); });
}

void clz(Decoder& d) {
  forWord(d.type(), [&]<class T>(T) { define(d, [](T a) { return std::countl_zero(a); }); });
}

void brev(Decoder& d) {
  forWord(d.type(), [&]<class T>(T) {
    define(d, [](T a) {
      T reversed = 0;
      for (uint32_t bit = 0; bit < kBits<T>; ++bit)
        reversed = (reversed << 1) | ((a >> bit) & 1);
      return reversed;
    });
  });
}

void bfind(Decoder& d) {
  const bool distance = d.accept("shiftamt");
  forType<uint32_t, uint64_t>(d.type(), [&]<class T>(T) {
    if (distance)
      define(d, [](T a) { return a == 0 ? -1 : std::countl_zero(a); });
    else
      define(d, [](T a) { return static_cast<int32_t>(std::bit_width(a)) - 1; });
  });
}

constexpr Opcode kOpcodes[] = {
    {"and", bitAnd}, {"or", bitOr}, {"xor", bitXor},      {"not", bitNot},  {"lop3", lop3},
    {"shl", shl},    {"shr", shr},  {"prmt", prmt},       {"bfe", bfe},     {"bfi", bfi},
    {"popc", popc},  {"clz", clz},  {"shf", funnelShift}, {"bfind", bfind}, {"brev", brev}};

} // namespace

std::span<const Opcode> bitOpcodes() { return kOpcodes; }

} // namespace ingot::sim
