// The rules of cuBLASLt's manual, headers and release notes.

#include "tests/simulated_gpu/cublaslt/problem.h"

#include "tests/simulated_gpu/extensions.h"

#include <algorithm>

namespace ingot::sim::cublaslt {

namespace {

constexpr uint64_t kBiasAlignment = 16;
constexpr int64_t kFp8Alignment = 16;
constexpr uint64_t kWorkspaceAlignment = 256;

int attributeOfGpu(CUdevice_attribute attribute) {
  int value = 0;
  require(cuDeviceGetAttribute(&value, attribute, 0) == CUDA_SUCCESS,
          "the driver is not initialised");
  return value;
}

int majorCapability() { return attributeOfGpu(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR); }

void checkTypes(const Problem& problem) {
  const auto& [operation, a, b, c, d] = problem;
  for (const Layout* layout : {&a, &b, &c, &d}) {
    if (bytesOf(layout->type) == 0)
      refuseUnsimulated(fmt::format("the cudaDataType {}", static_cast<int>(layout->type)));
  }
  requireSupport(problem.hasFp8() ? bytesOf(b.type) == 1 : a.type == b.type,
                 "A and B differ in type");
  requireSupport(c.type == d.type, "C and D differ in type");
  if (bytesOf(d.type) == 1)
    refuseUnsimulated("an fp8 result");
  requireSupport(problem.hasFp8() || d.type == a.type || d.type == CUDA_R_32F,
                 "D is neither of A's type nor f32");
  requireSupport(operation.scale == CUDA_R_32F, "the scale type is not f32");
  if (operation.compute == CUBLAS_COMPUTE_32F)
    return;
  require(operation.compute != CUBLAS_COMPUTE_32F_FAST_TF32 || a.type == CUDA_R_32F,
          "with TF32, 16-bit operands may be read as f32 (NVIDIA's bug CUB-9942)");
  refuseUnsimulated(fmt::format("the cublasComputeType_t {}", static_cast<int>(operation.compute)));
}

void checkShapes(const Problem& problem) {
  const auto& [operation, a, b, c, d] = problem;
  for (const int32_t transpose : {operation.transposeA, operation.transposeB}) {
    if (transpose != CUBLAS_OP_N && transpose != CUBLAS_OP_T)
      refuseUnsimulated(fmt::format("the cublasOperation_t {}", transpose));
  }
  const auto is = [](const Layout& layout, int32_t transpose, int64_t rows, int64_t columns) {
    return transpose == CUBLAS_OP_N ? layout.rows == rows && layout.columns == columns
                                    : layout.rows == columns && layout.columns == rows;
  };
  require(is(a, operation.transposeA, problem.m(), problem.k()) &&
              is(b, operation.transposeB, problem.k(), problem.n()) &&
              is(c, CUBLAS_OP_N, problem.m(), problem.n()),
          "the shapes do not make a product");
  for (const Layout* layout : {&a, &b, &c, &d}) {
    require(std::min<int64_t>({layout->rows, layout->columns, layout->batch}) > 0,
            "a size is not positive");
    requireSupport(std::max({layout->rows, layout->columns, layout->leading}) <= INT32_MAX,
                   "a size does not fit 32 bits");
    require(layout->leading >= layout->rows, "a leading dimension is below the number of rows");
    require(layout->batch == d.batch, "the batch counts differ");
    if (layout->batchStride < 0)
      refuseUnsimulated("a negative batch stride");
  }
  if (d.batch == 1)
    return;
  require(d.batchStride > 0, "the results of a batch overlap");
  require((a.batchStride > 0 && b.batchStride > 0) || majorCapability() != 12,
          "on 12.x an operand with a batch stride of 0 is over-read (NVIDIA's bug 6040940)");
}

void checkFp8(const Problem& problem) {
  const auto& [operation, a, b, c, d] = problem;
  if (!problem.hasFp8()) {
    require(operation.scaleA == 0 && operation.scaleB == 0, "there is a scale but no fp8 operand");
    return;
  }
  const int major = majorCapability();
  requireSupport((10 * major) + attributeOfGpu(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) >= 89,
                 "fp8 needs compute capability 8.9");
  requireSupport(a.type != CUDA_R_8F_E5M2 || b.type != CUDA_R_8F_E5M2, "A and B are both E5M2");
  requireSupport((operation.transposeA == CUBLAS_OP_T && operation.transposeB == CUBLAS_OP_N) ||
                     major == 10 || major == 11,
                 "fp8 needs A transposed and B not");
  for (const Layout* layout : {&a, &b, &c, &d})
    requireSupport((layout->rows | layout->leading | layout->batchStride) * bytesOf(layout->type) %
                           kFp8Alignment ==
                       0,
                   "fp8 needs columns and strides that are multiples of 16 bytes");
  require((operation.scaleA | operation.scaleB) % kFp8Alignment == 0,
          "a scale is not aligned to 16 bytes (NVIDIA's bug 5728938)");
}

void checkEpilogue(const Problem& problem) {
  const Operation& operation = problem.operation;
  if (operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT) {
    require(operation.bias == 0, "there is a bias pointer but no bias epilogue");
    return;
  }
  if (!problem.hasBias())
    refuseUnsimulated(fmt::format("the cublasLtEpilogue_t {}", operation.epilogue));
  require(operation.bias != 0, "the bias pointer is not set");
  requireSupport(operation.biasType == -1 || operation.biasType == problem.biasType(),
                 "the bias is not of D's type, or bf16 for an f32 result of fp8");
  requireSupport(operation.bias % kBiasAlignment == 0, "the bias is not aligned to 16 bytes");
}

struct Region {
  std::string_view name;
  CUdeviceptr address;
  uint64_t bytes;

  bool overlaps(const Region& other) const {
    return address < other.address + other.bytes && other.address < address + bytes;
  }
};

void checkAlignment(const Region& region, const Layout& layout, uint32_t promised) {
  const int64_t strides = layout.leading | (layout.batch > 1 ? layout.batchStride : 0);
  const uint64_t needed = std::max<uint64_t>(promised, bytesOf(layout.type));
  requireSupport((region.address | (strides * bytesOf(layout.type))) % needed == 0,
                 fmt::format("the columns of {} lack the alignment of {} bytes that the algorithm "
                             "was chosen for",
                             region.name, needed));
}

} // namespace

int64_t bytesOf(cudaDataType type) {
  if (type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2)
    return 1;
  if (type == CUDA_R_16BF || type == CUDA_R_16F)
    return 2;
  return type == CUDA_R_32F ? 4 : 0;
}

uint64_t extentOf(const Layout& layout) {
  return bytesOf(layout.type) * (((layout.batch - 1) * layout.batchStride) +
                                 ((layout.columns - 1) * layout.leading) + layout.rows);
}

void Problem::check() const {
  checkTypes(*this);
  checkShapes(*this);
  checkFp8(*this);
  checkEpilogue(*this);
  require(operation.smCountTarget >= 0, "the SM count target is negative");
}

void check(const Algorithm& algorithm) {
  require(algorithm.splits > 0, "the algorithm is none that the heuristic offered");
  requireSupport((algorithm.splits == 1) == (algorithm.reduction == CUBLASLT_REDUCTION_SCHEME_NONE),
                 "the reduction scheme does not suit the split");
}

void Matmul::check() const {
  problem.check();
  cublaslt::check(algorithm);
  require(workspaceBytes >= algorithm.workspaceBytes, "the workspace is too small");
  require(workspace % kWorkspaceAlignment == 0, "the workspace is not aligned to 256 bytes");
  require(c != d || problem.c == problem.d, "C and D share an address but not a layout");

  const Region result = {"D", d, extentOf(problem.d)};
  const Region scratch = {"the workspace", workspace, workspaceBytes};
  const Region bias = {"the bias", problem.operation.bias,
                       problem.hasBias() ? problem.m() * bytesOf(problem.biasType()) : uint64_t{0}};
  const auto scaleAt = [](CUdeviceptr address) {
    return Region{"a scale", address, address == 0 ? 0 : sizeof(float)};
  };
  require(!problem.hasFp8() || (a | b | c | d) % kFp8Alignment == 0,
          "fp8 needs matrices that are aligned to 16 bytes");
  const std::array<Region, 8> regions = {{{"A", a, extentOf(problem.a)},
                                          {"B", b, extentOf(problem.b)},
                                          {"C", c, extentOf(problem.c)},
                                          result,
                                          bias,
                                          scaleAt(problem.operation.scaleA),
                                          scaleAt(problem.operation.scaleB),
                                          scratch}};
  for (const Region& region : regions) {
    if (region.bytes == 0)
      continue;
    require(ingotSimMemory(region.address, region.bytes) != nullptr,
            fmt::format("{} lies outside device memory", region.name));
    const bool isResult = region.address == d && (region.name == "C" || region.name == "D");
    require(isResult || !region.overlaps(result), fmt::format("{} overlaps D", region.name));
    require(region.name == scratch.name || !region.overlaps(scratch),
            fmt::format("{} overlaps the workspace", region.name));
  }
  const std::array layouts = {&problem.a, &problem.b, &problem.c, &problem.d};
  for (size_t i = 0; i < layouts.size(); ++i)
    checkAlignment(regions.at(i), *layouts.at(i), algorithm.alignments.at(i));
}

} // namespace ingot::sim::cublaslt
