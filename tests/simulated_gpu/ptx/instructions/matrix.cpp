// Tensor-core instructions. Their fragments are made of 8 x 8 tiles, in which lane 4g + t holds
// columns 2t and 2t + 1 of row g; in a packed register the first of the two is the low half.

#include "tests/simulated_gpu/ptx/addressing.h"
#include "tests/simulated_gpu/ptx/instructions/families.h"
#include "tests/simulated_gpu/ptx/instructions/half.h"
#include "tests/simulated_gpu/ptx/lanewise.h"

#include <cstring>

namespace ingot::sim {

namespace {

template <class T> using Tile = std::array<std::array<T, 8>, 8>;

// With that layout a packed register, lane after lane, is its tile in row-major order.
static_assert(sizeof(Tile<uint16_t>) == sizeof(Lanes) &&
              std::endian::native == std::endian::little);

template <class T> Tile<T> transpose(const Tile<T>& tile) {
  Tile<T> transposed;
  for (int row = 0; row < 8; ++row)
    for (int column = 0; column < 8; ++column)
      transposed[row][column] = tile[column][row];
  return transposed;
}

template <class Half> Tile<float> widen(const Lanes& packed) {
  const auto bits = std::bit_cast<Tile<uint16_t>>(packed);
  Tile<float> tile;
  for (int row = 0; row < 8; ++row)
    for (int column = 0; column < 8; ++column)
      tile[row][column] = Half::widen(bits[row][column]);
  return tile;
}

void requireWholeWarp(const Warp& warp, Mask lanes) {
  if (lanes != kAllLanes)
    warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, firstLane(lanes),
               fmt::format("divergent warp collective: thread {} takes no part",
                           warp.thread(firstLane(~lanes))));
}

void addProduct(Tile<float>& sums, const Tile<float>& lhs, const Tile<float>& rhs) {
  for (int row = 0; row < 8; ++row) {
    std::array<float, 8> sum = sums[row];
    for (int k = 0; k < 8; ++k)
      for (int column = 0; column < 8; ++column)
        sum[column] += lhs[row][k] * rhs[k][column];
    sums[row] = sum;
  }
}

/// D = A B + C, for A of 16 x 16 and B of 16 x 8. The products are exact and each sum is rounded to
/// f32; a tensor core rounds in its own, undocumented, way.
template <class Half> void multiply(Warp& warp, const Instruction& instruction, Mask lanes) {
  requireWholeWarp(warp, lanes);
  const Register* const d = instruction.operands.data();
  const Register* const a = d + 4;
  const Register* const b = a + 4;
  const Register* const c = b + 2;
  const Tile<float> rhs[] = {transpose(widen<Half>(warp[b[0]])),
                             transpose(widen<Half>(warp[b[1]]))};

  Tile<float> sums[2]; // rows 0 to 7, and 8 to 15
  for (int half = 0; half < 2; ++half) {
    for (int i = 0; i < 64; ++i)
      sums[half][i / 8][i % 8] = readLane<float>(&warp[c[2 * half + i % 2]], i / 2);
    addProduct(sums[half], widen<Half>(warp[a[half]]), rhs[0]);
    addProduct(sums[half], widen<Half>(warp[a[half + 2]]), rhs[1]);
  }
  for (int half = 0; half < 2; ++half)
    for (int i = 0; i < 64; ++i)
      writeLane(&warp[d[2 * half + i % 2]], i / 2, sums[half][i / 8][i % 8]);
}

void mma(Decoder& d) {
  for (const std::string_view modifier : {"sync", "aligned", "m16n8k16", "row", "col"})
    d.expect(modifier);
  const Type types[] = {d.type(), d.type(), d.type(), d.type()};
  Decoder::require(types[0] == Type::f32 && types[3] == Type::f32 && types[1] == types[2] &&
                   (types[1] == Type::f16 || types[1] == Type::bf16));

  std::vector<Register> operands;
  for (size_t index = 0; index < 4; ++index) {
    Decoder::require(d.elements(index).size() == (index == 2 ? 2 : 4));
    for (const syntax::Operand& element : d.elements(index))
      operands.push_back(index == 0 ? d.result(element) : d.source(element));
  }
  d.emitCollective(types[1] == Type::f16 ? multiply<F16> : multiply<Bf16>, operands,
                   d.constant(kAllLanes));
}

/// Lanes 8j to 8j + 7 give the addresses of the rows of tile j.
template <bool kTransposed> void loadTiles(Warp& warp, const Instruction& instruction, Mask lanes) {
  requireWholeWarp(warp, lanes);
  const uint32_t tiles = instruction.immediate;
  const Pointers rows =
      locate(warp, instruction, Access::read, kAllLanes >> (kWarpSize - 8 * tiles));
  for (uint32_t j = 0; j < tiles; ++j) {
    Tile<uint16_t> tile;
    for (int row = 0; row < 8; ++row)
      std::memcpy(tile[row].data(), rows[8 * j + row], sizeof(tile[row]));
    warp[instruction.operands[j + 1]] = std::bit_cast<Lanes>(kTransposed ? transpose(tile) : tile);
  }
}

void ldmatrix(Decoder& d) {
  for (const std::string_view modifier : {"sync", "aligned", "m8n8", "b16"})
    d.expect(modifier);
  const size_t tiles = d.elements(0).size();
  Decoder::require(std::has_single_bit(tiles) && tiles <= 4 && d.space() == Space::shared);
  d.expect(fmt::format("x{}", tiles));

  std::vector<Register> operands = {d.address(1)};
  for (const syntax::Operand& element : d.elements(0))
    operands.push_back(d.result(element));
  Instruction& instruction = d.emitCollective(
      d.accept("trans") ? loadTiles<true> : loadTiles<false>, operands, d.constant(kAllLanes));
  instruction.space = Space::shared;
  instruction.bytes = 16;
  instruction.immediate = tiles;
}

constexpr Opcode kOpcodes[] = {{"mma", mma}, {"ldmatrix", ldmatrix}};

} // namespace

std::span<const Opcode> matrixOpcodes() { return kOpcodes; }

} // namespace ingot::sim
