#include "ir/interpreter/random.h"

#include "ir/interpreter/interpreter.h"

#include <bit>
#include <cmath>

namespace ingot::ir {

Words threefry(Words key, Words counter) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  const std::array schedule = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDAU};
  Words x = {counter[0] + key[0], counter[1] + key[1]};
  for (uint32_t round = 0; round < 20; ++round) {
    x[0] += x[1];
    x[1] = std::rotl(x[1], kRotations[round % 8]) ^ x[0];
    if (round % 4 == 3) {
      const uint32_t injection = round / 4 + 1;
      x[0] += schedule[injection % 3];
      x[1] += schedule[(injection + 1) % 3] + injection;
    }
  }
  return x;
}

Words randomKey(const Array& stream, const Array& site) {
  auto words = [](const Array& array, size_t first) {
    return Words{static_cast<uint32_t>(static_cast<int64_t>(array.elements[first])),
                 static_cast<uint32_t>(static_cast<int64_t>(array.elements[first + 1]))};
  };
  return threefry(threefry(words(stream, 0), words(stream, 2)), words(site, 0));
}

Arrays RandomOp::evaluate(Frame& frame) {
  const Words key = randomKey(frame[getStream()], frame[getSite()]);
  Array result(shapeOf(*this));
  for (uint64_t i = 0; i < result.elements.size(); ++i) {
    const uint64_t position =
        getPositions()
            ? static_cast<uint32_t>(static_cast<int64_t>(frame[getPositions()].elements[i]))
            : i;
    const Words counter = {static_cast<uint32_t>(position), static_cast<uint32_t>(position >> 32U)};
    result.elements[i] = std::ldexp(threefry(key, counter)[0] >> 8U, -24);
  }
  return {result};
}

} // namespace ingot::ir
