// cuBLASLt has a bias epilogue only for a column-major result, and ours are row-major. Read as
// column-major, a matrix is its own transpose, so the library is asked for D = A B + beta C with
//
//   D = transpose(result),  A = transpose(rhs),  B = transpose(lhs),  C = transpose(addend).

#include "runtime/cuda/gemms.h"

#include "runtime/base/elements.h"
#include "runtime/base/warn.h"
#include "runtime/cuda/cublaslt.h"
#include "runtime/program/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <vector>

namespace ingot::cuda {

namespace {

/// The largest alignment that cuBLASLt tells apart.
constexpr uint64_t kMaxAlignment = 256;
constexpr uint32_t kBiasAlignment = 16;
constexpr int kCandidates = 16;

uint32_t alignmentOf(uint64_t bytes) { return 1U << std::countr_zero(bytes | kMaxAlignment); }

/// An operand as the library sees it: column-major, with the sizes that it is stored in.
struct Operand {
  /// `rows` and `columns` are those of our matrices.
  Operand(const format::Matrices& matrices, int64_t batch, int64_t rows, int64_t columns)
      : element(matrices.element()), batchStride(batch > 1 ? matrices.batch_stride() : 0) {
    const bool byRows = isRowMajor(matrices, columns);
    operation = byRows ? CUBLAS_OP_N : CUBLAS_OP_T;
    storedRows = byRows ? columns : rows;
    storedColumns = byRows ? rows : columns;
    leading = byRows ? matrices.row_stride() : matrices.column_stride();
    const uint64_t bytes = elementSize(dtypeOf(element));
    alignment =
        alignmentOf(matrices.buffer()->offset() | (leading * bytes) | (batchStride * bytes));
  }

  auto operator<=>(const Operand&) const = default;

  format::Element element;
  int64_t batchStride;
  cublasOperation_t operation;
  int64_t storedRows, storedColumns, leading;
  /// The alignment of every column, in bytes. The library assumes 256 unless it is told.
  uint32_t alignment;
};

/// All that the choice of an algorithm, or the code that it loads, depends on.
struct Problem {
  explicit Problem(const format::Gemm& gemm)
      : batch(gemm.batch()), depth(gemm.depth()), a(*gemm.rhs(), batch, depth, gemm.columns()),
        b(*gemm.lhs(), batch, gemm.rows(), depth),
        d(*gemm.result(), batch, gemm.rows(), gemm.columns()),
        biasAlignment(gemm.bias() ? alignmentOf(gemm.bias()->offset()) : 0),
        hasAddend(gemm.addend() != nullptr) {}

  auto operator<=>(const Problem&) const = default;

  int64_t batch, depth;
  Operand a, b, d;
  /// 0 without a bias.
  uint32_t biasAlignment;
  /// cuBLASLt learns of the addend only when it runs, so fusing one changes no algorithm.
  bool hasAddend;
};

/// The library checks an attribute's width, so every call spells out the type.
template <class Value, class Setter, class Handle, class Attribute>
void set(const Setter& setter, const Handle& handle, Attribute attribute,
         std::type_identity_t<Value> value) {
  setter(handle, attribute, &value, sizeof value);
}

LibraryHandle<cublasLtMatrixLayout_t> createLayout(const Operand& operand, int64_t batch) {
  constexpr std::array kTypes = {CUDA_R_32F, CUDA_R_16BF, CUDA_R_16F};
  const CublasLt& lt = cublasLt();
  LibraryHandle<cublasLtMatrixLayout_t> layout(lt.layoutDestroy);
  lt.layoutCreate(layout.slot(), kTypes.at(static_cast<size_t>(operand.element)),
                  operand.storedRows, operand.storedColumns, operand.leading);
  if (batch > 1) {
    set<int32_t>(lt.layoutSet, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    set<int64_t>(lt.layoutSet, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                 operand.batchStride);
  }
  return layout;
}

LibraryHandle<cublasLtMatmulDesc_t> createOperation(const Problem& problem) {
  const CublasLt& lt = cublasLt();
  LibraryHandle<cublasLtMatmulDesc_t> operation(lt.operationDestroy);
  // Never TF32: it rounds f32 operands, and some versions then read 16-bit operands as f32.
  lt.operationCreate(operation.slot(), CUBLAS_COMPUTE_32F, CUDA_R_32F);
  set<int32_t>(lt.operationSet, operation, CUBLASLT_MATMUL_DESC_TRANSA, problem.a.operation);
  set<int32_t>(lt.operationSet, operation, CUBLASLT_MATMUL_DESC_TRANSB, problem.b.operation);
  if (problem.biasAlignment > 0)
    set<uint32_t>(lt.operationSet, operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
                  CUBLASLT_EPILOGUE_BIAS);
  return operation;
}

LibraryHandle<cublasLtMatmulPreference_t> createPreference(const Problem& problem,
                                                           uint64_t workspaceBytes) {
  const CublasLt& lt = cublasLt();
  LibraryHandle<cublasLtMatmulPreference_t> preference(lt.preferenceDestroy);
  lt.preferenceCreate(preference.slot());
  set<uint64_t>(lt.preferenceSet, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                workspaceBytes);
  // The other ways to join the parts of a split sum round each part to the result's type.
  set<uint32_t>(lt.preferenceSet, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  for (const auto& [attribute, operand] :
       {std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, &problem.a),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, &problem.b),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, &problem.d),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, &problem.d)})
    set<uint32_t>(lt.preferenceSet, preference, attribute, operand->alignment);
  return preference;
}

bool isTrusted(const Problem& problem, int capability) {
  // On compute capability 12.x the library reads past an operand that a batch shares.
  const bool sharesOperand =
      problem.batch > 1 && (problem.a.batchStride == 0 || problem.b.batchStride == 0);
  if (sharesOperand && capability / 10 == 12)
    return false;
  return problem.biasAlignment == 0 || problem.biasAlignment >= kBiasAlignment;
}

int32_t splitsOf(const cublasLtMatmulAlgo_t& algorithm) {
  int32_t splits = 0;
  size_t written = 0;
  cublasLt().algorithmGet(&algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &splits, sizeof splits,
                          &written);
  return std::max(splits, 1);
}

/// The algorithm with the largest split-K, up to its own, whose parts are all equally long.
cublasLtMatmulAlgo_t evenlySplit(cublasLtMatmulAlgo_t algorithm, int64_t depth) {
  int32_t splits = splitsOf(algorithm);
  while (depth % splits != 0)
    --splits;
  set<int32_t>(cublasLt().algorithmSet, &algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, splits);
  if (splits == 1)
    set<uint32_t>(cublasLt().algorithmSet, &algorithm, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME,
                  CUBLASLT_REDUCTION_SCHEME_NONE);
  return algorithm;
}

void* pointerTo(CUdeviceptr address) { return std::bit_cast<void*>(address); }

/// A problem in the library's terms.
struct Matmul {
  explicit Matmul(const Problem& problem)
      : operation(createOperation(problem)), a(createLayout(problem.a, problem.batch)),
        b(createLayout(problem.b, problem.batch)), d(createLayout(problem.d, problem.batch)) {}

  LibraryHandle<cublasLtMatmulDesc_t> operation;
  LibraryHandle<cublasLtMatrixLayout_t> a, b, d;
  std::optional<cublasLtMatmulAlgo_t> algorithm;
};

} // namespace

class Gemms::Library {
public:
  Library(int capability, const Arena& arena, CUstream stream)
      : capability_(capability), arena_(arena), stream_(stream), handle_(cublasLt().destroy) {
    cublasLt().create(handle_.slot());
  }

  void prepare(const format::Gemm& gemm) {
    const Problem problem(gemm);
    const auto [place, isNew] = matmuls_.try_emplace(problem, problem);
    if (!isNew)
      return;
    Matmul& matmul = place->second;
    // The heuristic looks at the bias's address.
    setBias(matmul, gemm);
    for (const cublasLtMatmulAlgo_t& algorithm : candidates(problem, matmul)) {
      matmul.algorithm = algorithm;
      if (attempt(gemm, /*adds=*/false) == CUBLAS_STATUS_SUCCESS &&
          (!gemm.addend() || attempt(gemm, /*adds=*/true) == CUBLAS_STATUS_SUCCESS))
        return;
      // After a kernel's fault every call fails, and no other algorithm would help.
      driver().streamSynchronize(stream_);
    }
    matmul.algorithm.reset();
    warn(fmt::format("cuBLASLt has no algorithm that Ingot trusts for {} x {} [{},{}] x [{},{}]; a "
                     "plain kernel without tensor cores takes its place, and a profile shows the "
                     "cost",
                     gemm.batch(), toString(dtypeOf(problem.a.element)), gemm.rows(), gemm.depth(),
                     gemm.depth(), gemm.columns()));
  }

  const Matmul& find(const format::Gemm& gemm) const { return matmuls_.at(Problem(gemm)); }

  cublasStatus_t attempt(const format::Gemm& gemm, bool adds) const {
    const Matmul& matmul = find(gemm);
    setBias(matmul, gemm);
    const auto at = [&](const format::Matrices* matrices) {
      return pointerTo(arena_.address(*matrices->buffer()));
    };
    const float alpha = 1;
    const float beta = adds ? 1 : 0;
    void* addend = adds ? pointerTo(arena_.address(*gemm.addend())) : at(gemm.result());
    const uint64_t workspaceBytes = arena_.workspaceBytes();
    return cublasLt().matmul.attempt(
        handle_, matmul.operation, &alpha, at(gemm.rhs()), matmul.a, at(gemm.lhs()), matmul.b,
        &beta, addend, matmul.d, at(gemm.result()), matmul.d, &*matmul.algorithm,
        workspaceBytes > 0 ? pointerTo(arena_.workspace()) : nullptr, workspaceBytes, stream_);
  }

private:
  void setBias(const Matmul& matmul, const format::Gemm& gemm) const {
    if (gemm.bias())
      set<CUdeviceptr>(cublasLt().operationSet, matmul.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                       arena_.address(*gemm.bias()));
  }

  /// The algorithms to try, in order. There is no second round without the epilogue: adding the
  /// bias later would round twice.
  std::vector<cublasLtMatmulAlgo_t> candidates(const Problem& problem, const Matmul& matmul) const {
    if (!isTrusted(problem, capability_))
      return {};
    std::array<cublasLtMatmulHeuristicResult_t, kCandidates> offers = {};
    int count = 0;
    const cublasStatus_t status = cublasLt().heuristic.attempt(
        handle_, matmul.operation, matmul.a, matmul.b, matmul.d, matmul.d,
        createPreference(problem, arena_.workspaceBytes()), kCandidates, offers.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED)
      return {};
    cublasLt().heuristic.check(status);

    // The fastest comes first, by the library's estimate. Since CUDA 12.6.3, a sum that is split
    // unevenly can be wrong (NVIDIA's bug 6580689), so those follow the others, in fewer parts.
    std::vector<cublasLtMatmulAlgo_t> algorithms;
    std::vector<cublasLtMatmulAlgo_t> altered;
    for (const auto& offer : std::span(offers).first(count)) {
      if (offer.state != CUBLAS_STATUS_SUCCESS)
        continue;
      if (problem.depth % splitsOf(offer.algo) == 0)
        algorithms.push_back(offer.algo);
      else if (const auto even = evenlySplit(offer.algo, problem.depth); supports(matmul, even))
        altered.push_back(even);
    }
    algorithms.insert(algorithms.end(), altered.begin(), altered.end());
    return algorithms;
  }

  bool supports(const Matmul& matmul, const cublasLtMatmulAlgo_t& algorithm) const {
    cublasLtMatmulHeuristicResult_t result = {};
    return cublasLt().algorithmCheck.attempt(handle_, matmul.operation, matmul.a, matmul.b,
                                             matmul.d, matmul.d, &algorithm,
                                             &result) == CUBLAS_STATUS_SUCCESS &&
           result.workspaceSize <= arena_.workspaceBytes();
  }

  int capability_;
  const Arena& arena_;
  CUstream stream_;
  LibraryHandle<cublasLtHandle_t> handle_;
  std::map<Problem, Matmul> matmuls_;
};

Gemms::Gemms(const GpuInfo& gpu, const format::Program& program, const Arena& arena,
             CUstream stream) {
  for (const format::Entry* entry : items(program.entries())) {
    for (const format::Command* command : items(entry->commands())) {
      const format::Gemm* gemm = command->action_as_Gemm();
      if (!gemm)
        continue;
      if (!library_)
        library_ = std::make_unique<Library>(gpu.capability, arena, stream);
      library_->prepare(*gemm);
    }
  }
}

Gemms::~Gemms() = default;

bool Gemms::covers(const format::Gemm& gemm) const {
  return library_->find(gemm).algorithm.has_value();
}

void Gemms::launch(const format::Gemm& gemm, bool isFirstMicroBatch) const {
  const bool adds = gemm.addend() && !(gemm.accumulates() && isFirstMicroBatch);
  cublasLt().matmul.check(library_->attempt(gemm, adds));
}

} // namespace ingot::cuda
