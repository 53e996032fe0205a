// Hopper's `wgmma`, for 16-bit operands in dynamic shared memory with the swizzle of 128 bytes.
// Each warp of a warpgroup does its own 16 rows. The sums change only at the wait, as late as the
// ISA allows, and the operands must stay as they are until then.

#include "tests/simulated_gpu/ptx/addressing.h"
#include "tests/simulated_gpu/ptx/instructions/families.h"
#include "tests/simulated_gpu/ptx/instructions/half.h"
#include "tests/simulated_gpu/ptx/lanewise.h"

#include <cstring>

namespace ingot::sim {

namespace {

constexpr int kDepth = 16;
constexpr int kWarpRows = 16;
/// The elements in 16 bytes.
constexpr int kChunk = 8;

// The operands of a product's first step. The left one is a descriptor or four registers.
enum : uint8_t { kScratch, kRhs, kLhs };

/// The `immediate` of that step.
struct Form {
  uint16_t columns;
  bool isBf16 : 1;
  bool adds : 1;
  bool lhsInRegisters : 1;
  bool rhsIsTransposed : 1;
  uint16_t unused : 12 = 0;
};

/// The address of the chunk with element (line, k), which runs along k, or along the lines if the
/// matrix is transposed.
uint32_t addressOf(uint64_t descriptor, bool isTransposed, int line, int k) {
  const auto field = [&](int shift) { return 16 * ((descriptor >> shift) & 0x3FFF); };
  const uint64_t leading = field(16);
  const uint64_t stride = field(32);
  const uint64_t address =
      field(0) + (isTransposed
                      ? (line / 64 * leading) + (k / 8 * stride) + (k % 8 * 128) + (line % 64 * 2)
                      : (line / 8 * stride) + (line % 8 * 128) + (k * 2));
  return address ^ ((address >> 7 & 7) << 4);
}

/// Lines from `first` on, each of kDepth elements.
std::vector<uint16_t> readMatrix(Warp& warp, const Instruction& instruction, uint64_t descriptor,
                                 bool isTransposed, int first, int lines) {
  if (descriptor >> 46 != 1 << 16)
    warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0, "a descriptor's swizzle is not simulated");
  // A descriptor holds only the low 18 bits of an address.
  const uint32_t window = warp.block.sharedSegments.all().back().address >> 18 << 18;
  const Register scratch = instruction.operands[kScratch];
  SharedMemory& shared = warp.block.shared;
  std::vector<uint16_t> matrix(lines * kDepth);
  for (int top = 0; top < lines; top += kWarpRows) {
    const auto lineOf = [&](int lane) {
      return top + (isTransposed ? lane % 2 * kChunk : lane / 2);
    };
    const auto depthOf = [&](int lane) { return isTransposed ? lane / 2 : lane % 2 * kChunk; };
    for (int lane = 0; lane < kWarpSize; ++lane)
      warp[scratch][lane] =
          window + addressOf(descriptor, isTransposed, first + lineOf(lane), depthOf(lane));
    warp[scratch + 1].fill(0);
    const Pointers chunks = locate(warp, instruction, Access::read, kAllLanes);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      if (!shared.isFenced(chunks[lane] - shared.data(), instruction.bytes))
        warp.fault(CUDA_ERROR_LAUNCH_FAILED, lane,
                   "no fence.proxy.async follows the write of an operand");
      for (int i = 0; i < kChunk; ++i)
        std::memcpy(
            &matrix[(lineOf(lane) * kDepth) + depthOf(lane) + (i * (isTransposed ? kDepth : 1))],
            chunks[lane] + (2 * i), 2);
    }
  }
  return matrix;
}

std::vector<uint16_t> readLhs(Warp& warp, const PendingProduct& product) {
  const Instruction& instruction = *product.instruction;
  if (!std::bit_cast<Form>(instruction.immediate).lhsInRegisters)
    return readMatrix(warp, instruction, product.lhsDescriptor, false,
                      static_cast<int>(warp.index() % 4 * kWarpRows), kWarpRows);
  // As for `mma`: squares of 8 x 8, down first and then across.
  std::vector<uint16_t> matrix(kWarpRows * kDepth);
  for (int square = 0; square < 4; ++square)
    for (int lane = 0; lane < kWarpSize; ++lane)
      std::memcpy(
          &matrix[(((square % 2 * 8) + (lane / 4)) * kDepth) + (square / 2 * 8) + (lane % 4 * 2)],
          &warp[instruction.operands[kLhs + square]][lane], 4);
  return matrix;
}

std::vector<uint16_t> readRhs(Warp& warp, const PendingProduct& product) {
  const auto form = std::bit_cast<Form>(product.instruction->immediate);
  return readMatrix(warp, *product.instruction, product.rhsDescriptor, form.rhsIsTransposed, 0,
                    form.columns);
}

void startProduct(Warp& warp, const Instruction& instruction, Mask) {
  const bool hasDescriptor = !std::bit_cast<Form>(instruction.immediate).lhsInRegisters;
  PendingProduct product = {&instruction, warp.committedProducts,
                            hasDescriptor ? warp.wide(instruction.operands[kLhs], 0) : 0,
                            warp.wide(instruction.operands[kRhs], 0)};
  product.lhs = readLhs(warp, product);
  product.rhs = readRhs(warp, product);
  warp.products.push_back(std::move(product));
}

/// A step for each eight columns follows the first.
void nameSums(Warp& warp, const Instruction& instruction, Mask) {
  std::vector<Register>& sums = warp.products.back().sums;
  sums.insert(sums.end(), instruction.operands.begin(), instruction.operands.begin() + 4);
}

void finish(Warp& warp, const PendingProduct& product) {
  if (readLhs(warp, product) != product.lhs || readRhs(warp, product) != product.rhs)
    warp.fault(CUDA_ERROR_LAUNCH_FAILED, 0, "an operand has changed while its product ran");
  const auto form = std::bit_cast<Form>(product.instruction->immediate);
  const auto widen = [&](const std::vector<uint16_t>& matrix) {
    std::vector<float> wide(matrix.size());
    std::ranges::transform(matrix, wide.begin(), form.isBf16 ? Bf16::widen : F16::widen);
    return wide;
  };
  const std::vector<float> lhs = widen(product.lhs);
  const std::vector<float> rhs = widen(product.rhs);
  for (int i = 0; i < std::ssize(product.sums); ++i) {
    Lanes& sums = warp[product.sums[i]];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const int row = (i / 2 % 2 * 8) + (lane / 4);
      const int column = (i / 4 * 8) + (lane % 4 * 2) + (i % 2);
      float sum = form.adds ? readLane<float>(&sums, lane) : 0;
      for (int k = 0; k < kDepth; ++k)
        sum += lhs[(row * kDepth) + k] * rhs[(column * kDepth) + k];
      writeLane(&sums, lane, sum);
    }
  }
}

/// All but the `immediate` newest groups.
void awaitProducts(Warp& warp, const Instruction& instruction, Mask) {
  const auto later = std::ranges::find_if(warp.products, [&](const PendingProduct& product) {
    return warp.committedProducts - product.group <= instruction.immediate;
  });
  for (const PendingProduct& product : std::span(warp.products.begin(), later))
    finish(warp, product);
  warp.products.erase(warp.products.begin(), later);
}

/// wgmma.mma_async d, a, b, adds, 1, 1, [a is transposed,] b is transposed
void multiply(Decoder& d) {
  const std::span<const syntax::Operand> sums = d.elements(0);
  const std::span<const syntax::Operand> lhs = d.elements(1);
  const bool inRegisters = lhs.size() == 4;
  d.expect(fmt::format("m64n{}k16", 2 * sums.size()));
  const Type types[] = {d.type(), d.type(), d.type()};
  Decoder::require(types[0] == Type::f32 && types[1] == types[2] &&
                   (types[1] == Type::f16 || types[1] == Type::bf16) && sums.size() % 8 == 0);
  Decoder::require(d.number(4) == 1 && d.number(5) == 1 && (inRegisters || d.number(6) == 0));

  std::vector<Register> operands = {d.temporary(), d.source(2)};
  for (const syntax::Operand& element : lhs)
    operands.push_back(d.source(element));
  Instruction& start = d.emitCollective(startProduct, operands, d.constant(kAllLanes));
  start.space = Space::shared;
  start.bytes = 2 * kChunk;
  start.immediate = std::bit_cast<uint32_t>(Form{static_cast<uint16_t>(2 * sums.size()),
                                                 types[1] == Type::bf16, d.number(3) != 0,
                                                 inRegisters, d.number(inRegisters ? 6 : 7) != 0});
  for (size_t i = 0; i < sums.size(); i += 4)
    d.emit(nameSums, {d.result(sums[i]), d.result(sums[i + 1]), d.result(sums[i + 2]),
                      d.result(sums[i + 3])});
}

void wgmma(Decoder& d) {
  d.expect("sync");
  d.expect("aligned");
  const auto emit = [&](Handler handler) -> Instruction& {
    return d.emitCollective(handler, {}, d.constant(kAllLanes));
  };
  if (d.accept("mma_async"))
    multiply(d);
  else if (d.accept("commit_group"))
    emit([](Warp& warp, const Instruction&, Mask) { ++warp.committedProducts; });
  else if (d.accept("wait_group"))
    emit(awaitProducts).immediate = d.number(0);
  else
    d.expect("fence");
}

void fence(Decoder& d) {
  for (const std::string_view modifier : {"proxy", "async", "shared::cta"})
    d.expect(modifier);
  d.emit([](Warp& warp, const Instruction&, Mask lanes) {
    for (const int lane : LaneSet(lanes))
      warp.block.shared.fence(warp.thread(lane));
  });
}

constexpr Opcode kOpcodes[] = {{"wgmma", wgmma}, {"fence", fence}};

} // namespace

std::span<const Opcode> warpgroupOpcodes() { return kOpcodes; }

} // namespace ingot::sim
