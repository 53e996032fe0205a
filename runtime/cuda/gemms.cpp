// cuBLASLt has a bias epilogue only for a column-major result, and ours are row-major. Read as
// column-major, a matrix is its own transpose, so the library is asked for D = A B + beta C with
//
//   D = transpose(result),  A = transpose(rhs),  B = transpose(lhs),  C = transpose(addend).

#include "runtime/cuda/gemms.h"

#include "runtime/base/elements.h"
#include "runtime/cuda/gemm_algorithms.h"
#include "runtime/program/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace ingot::cuda {

namespace {

/// The largest alignment that cuBLASLt tells apart.
constexpr uint64_t kMaxAlignment = 256;
constexpr uint32_t kBiasAlignment = 16;
constexpr int kCandidates = 16;
/// What NCCL's kernels are taken to occupy.
constexpr int kCollectiveSms = 16;
/// Tensor cores keep only about 14 bits of a partial sum of fp8 products.
constexpr double kFp8Noise = 0x1p-9;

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

/// All that the choice of an algorithm depends on. An addend is no part of it, since the plan
/// decides whether one is fused.
struct Problem {
  explicit Problem(const format::Gemm& gemm)
      : batch(gemm.batch()), depth(gemm.depth()), a(*gemm.rhs(), batch, depth, gemm.columns()),
        b(*gemm.lhs(), batch, gemm.rows(), depth),
        d(*gemm.result(), batch, gemm.rows(), gemm.columns()),
        biasAlignment(gemm.bias() ? alignmentOf(gemm.bias()->offset()) : 0) {}

  auto operator<=>(const Problem&) const = default;

  int64_t batch, depth;
  Operand a, b, d;
  /// 0 without a bias.
  uint32_t biasAlignment;
};

// The bindings stop compiling when a field is added and not printed.
std::string textOf(const Operand& operand) {
  const auto& [element, batchStride, operation, rows, columns, leading, alignment] = operand;
  return fmt::format("{} {}x{}{} ld {} stride {} align {}", toString(dtypeOf(element)), rows,
                     columns, operation == CUBLAS_OP_T ? "T" : "", leading, batchStride, alignment);
}

std::string textOf(const Problem& problem) {
  const auto& [batch, depth, a, b, d, biasAlignment] = problem;
  return fmt::format("batch {}, depth {}, A {}, B {}, D {}, bias align {}", batch, depth, textOf(a),
                     textOf(b), textOf(d), biasAlignment);
}

LibraryHandle<cublasLtMatrixLayout_t> createLayout(const Operand& operand, int64_t batch) {
  constexpr std::array kTypes = {CUDA_R_32F, CUDA_R_16BF,    CUDA_R_16F,    CUDA_R_32I,
                                 CUDA_R_8U,  CUDA_R_8F_E4M3, CUDA_R_8F_E5M2};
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
  // Only a forward product has no E5M2 operand. Gradients need the more accurate sums.
  if (problem.a.element == format::Element::E4M3 && problem.b.element == format::Element::E4M3)
    set<int8_t>(lt.operationSet, operation, CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1);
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

void* pointerTo(CUdeviceptr address) { return std::bit_cast<void*>(address); }

/// A problem in the library's terms.
struct Matmul {
  explicit Matmul(const Problem& problem)
      : operation(createOperation(problem)), a(createLayout(problem.a, problem.batch)),
        b(createLayout(problem.b, problem.batch)), d(createLayout(problem.d, problem.batch)) {}

  LibraryHandle<cublasLtMatmulDesc_t> operation;
  LibraryHandle<cublasLtMatrixLayout_t> a, b, d;
  std::vector<GemmAlgorithm> algorithms;
  const Choice* choice = nullptr;
  /// The first command with this problem, and one whose addend lies apart from its result, if any.
  const format::Gemm* first = nullptr;
  const format::Gemm* addsApart = nullptr;
  /// Whether any of the commands runs beside a collective, and the algorithm that is known to give
  /// the same bits on fewer SMs.
  bool overlaps = false;
  Choice keepsBitsOnFewerSms;
};

/// Whether a plan might give the command an addend.
bool mayAdd(const format::Gemm& gemm) {
  return gemm.result()->element() == format::Element::F32 && !gemm.bias() && !gemm.lhs_scale();
}

bool addsApart(const format::Gemm& gemm) {
  return gemm.addend() && gemm.addend()->offset() != gemm.result()->buffer()->offset();
}

/// The buffers of the product, its bias and its scales.
Trial buffersOf(const format::Gemm& gemm) {
  const format::Matrices& result = *gemm.result();
  Trial trial;
  for (const format::Matrices* operand : {gemm.lhs(), gemm.rhs()})
    trial.operands.push_back({*operand->buffer(), operand->element()});
  if (gemm.bias())
    trial.operands.push_back({*gemm.bias(), result.element()});
  trial.results = {{*result.buffer(), result.element(), gemm.depth()}};
  if (gemm.lhs_scale()) {
    trial.operands.push_back({*gemm.lhs_scale(), format::Element::F32, 0.75});
    trial.operands.push_back({*gemm.rhs_scale(), format::Element::F32, 2.5});
    trial.results.front().noise = kFp8Noise;
  }
  return trial;
}

} // namespace

class Gemms::Library {
public:
  Library(const GpuInfo& gpu, const Arena& arena, CUstream stream)
      : capability_(gpu.capability),
        fewerSms_(gpu.multiprocessors > 2 * kCollectiveSms ? gpu.multiprocessors - kCollectiveSms
                                                           : 0),
        arena_(arena), stream_(stream), handle_(cublasLt().destroy) {
    cublasLt().create(handle_.slot());
  }

  void add(const format::Gemm& gemm, bool overlaps, const Kernels& kernels, Admission& admission) {
    const Problem problem(gemm);
    const auto [place, isNew] = matmuls_.try_emplace(problem, problem);
    Matmul& matmul = place->second;
    if (isNew) {
      matmul.first = &gemm;
      // The heuristic looks at these addresses.
      setPointers(matmul, gemm);
      matmul.algorithms = candidates(problem, matmul);
    }
    if (addsApart(gemm))
      matmul.addsApart = &gemm;
    if (overlaps) {
      matmul.overlaps = true;
      overlapping_.insert(&gemm);
    }
    matmul.choice = &admission.add(trialOf(matmul, kernels));
  }

  // The heuristic never learns of the fewer SMs, or a plan with collectives would get other
  // algorithms, and so other bits.
  void leaveRoomForCollectives(TrialRunner& runner) {
    for (auto& entry : matmuls_) {
      Matmul& matmul = entry.second;
      if (!matmul.overlaps || !*matmul.choice || fewerSms_ == 0)
        continue;
      const format::Gemm& gemm = *matmul.first;
      const size_t algorithm = **matmul.choice;
      const auto checksumOn = [&](int sms) -> std::optional<uint64_t> {
        if (!startsAdding(matmul, algorithm, sms))
          return std::nullopt;
        runner.generate(buffersOf(gemm), TrialRunner::Values::fine);
        if (!runs(gemm, algorithm, nullptr, sms) ||
            (mayAdd(gemm) && !runs(gemm, algorithm, gemm.result()->buffer(), sms)))
          return std::nullopt;
        return runner.read(*gemm.result()->buffer(), gemm.result()->element()).checksum;
      };
      if (const auto onFewer = checksumOn(fewerSms_); onFewer && onFewer == checksumOn(0))
        matmul.keepsBitsOnFewerSms = algorithm;
    }
  }

  const Matmul& find(const format::Gemm& gemm) const { return matmuls_.at(Problem(gemm)); }

  void launch(const format::Gemm& gemm, bool adds) const {
    const Matmul& matmul = find(gemm);
    const bool leavesRoom =
        overlapping_.contains(&gemm) && matmul.keepsBitsOnFewerSms == *matmul.choice;
    cublasLt().matmul.check(
        attempt(gemm, **matmul.choice, adds ? gemm.addend() : nullptr, leavesRoom ? fewerSms_ : 0));
  }

private:
  /// `addend` may be null, and 0 `sms` stands for all.
  cublasStatus_t attempt(const format::Gemm& gemm, size_t algorithm, const format::Buffer* addend,
                         int sms) const {
    const Matmul& matmul = find(gemm);
    setPointers(matmul, gemm);
    if (matmul.overlaps)
      set<int32_t>(cublasLt().operationSet, matmul.operation, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET,
                   sms);
    const auto at = [&](const format::Matrices* matrices) {
      return pointerTo(arena_.address(*matrices->buffer()));
    };
    const float alpha = 1;
    const float beta = addend ? 1 : 0;
    const uint64_t workspaceBytes = arena_.workspaceBytes();
    return cublasLt().matmul.attempt(
        handle_, matmul.operation, &alpha, at(gemm.rhs()), matmul.a, at(gemm.lhs()), matmul.b,
        &beta, addend ? pointerTo(arena_.address(*addend)) : at(gemm.result()), matmul.d,
        at(gemm.result()), matmul.d, &matmul.algorithms[algorithm].algorithm,
        workspaceBytes > 0 ? pointerTo(arena_.workspace()) : nullptr, workspaceBytes, stream_);
  }

  bool runs(const format::Gemm& gemm, size_t algorithm, const format::Buffer* addend,
            int sms = 0) const {
    return attempt(gemm, algorithm, addend, sms) == CUBLAS_STATUS_SUCCESS;
  }

  /// Runs the algorithm with each kind of addend, and without.
  bool startsAdding(const Matmul& matmul, size_t algorithm, int sms = 0) const {
    const format::Gemm& gemm = *matmul.first;
    return !mayAdd(gemm) || (runs(gemm, algorithm, nullptr, sms) &&
                             runs(gemm, algorithm, gemm.result()->buffer(), sms) &&
                             (!matmul.addsApart ||
                              runs(*matmul.addsApart, algorithm, matmul.addsApart->addend(), sms)));
  }

  Trial trialOf(const Matmul& matmul, const Kernels& kernels) const {
    const format::Gemm& gemm = *matmul.first;
    Trial trial = buffersOf(gemm);
    trial.library = cublasLtRelease();
    trial.problem = fmt::format("{}, workspace {}", textOf(Problem(gemm)), arena_.workspaceBytes());
    trial.title = fmt::format("the matmul {} x {} [{},{}] x [{},{}]", gemm.batch(),
                              toString(dtypeOf(gemm.lhs()->element())), gemm.rows(), gemm.depth(),
                              gemm.depth(), gemm.columns());
    for (const GemmAlgorithm& algorithm : matmul.algorithms)
      trial.candidates.push_back(algorithm.candidate);
    // The plain kernel has the addend too. One that would change from run to run, or that counts
    // only in some micro-batches, is made zero; any other may also be a factor, and is added.
    const bool adds = addsApart(gemm) && !gemm.accumulates();
    if (gemm.addend())
      trial.operands.push_back(
          {*gemm.addend(), format::Element::F32, adds ? std::nullopt : std::optional(0.0)});
    trial.run = [this, &gemm, adds](size_t algorithm) {
      return runs(gemm, algorithm, adds ? gemm.addend() : nullptr);
    };
    trial.warmUp = [this, &matmul](size_t algorithm) { return startsAdding(matmul, algorithm); };
    trial.runPlain = [this, &gemm, &kernels] {
      kernels.launch(std::array{gemm.fallback()}, arena_, stream_);
    };
    if (mayAdd(gemm))
      trial.examine = [this, &gemm](size_t algorithm, TrialRunner& runner) {
        return addsLast(gemm, algorithm, runner)
                   ? ""
                   : "gives other bits with beta = 1 than with a later add";
      };
    return trial;
  }

  /// One plan adds a gradient to its sum in the library and another in a kernel, or on another
  /// rank. They agree only if the library adds to the finished product, which split-K may not.
  bool addsLast(const format::Gemm& gemm, size_t algorithm, TrialRunner& runner) const {
    const format::Buffer& result = *gemm.result()->buffer();
    const Trial buffers = buffersOf(gemm);
    const auto read = [&] { return runner.read(result, format::Element::F32).samples; };
    runner.generate(buffers, TrialRunner::Values::fine);
    if (!runs(gemm, algorithm, nullptr))
      return false;
    const std::vector<float> product = read();
    runner.generate({result, format::Element::F32}, TrialRunner::Values::fine,
                    buffers.operands.size());
    runner.generateOperands(buffers, TrialRunner::Values::fine);
    const std::vector<float> addend = read();
    if (!runs(gemm, algorithm, &result))
      return false;
    const std::vector<float> sum = read();
    for (size_t i = 0; i < sum.size(); ++i) {
      // The result's buffer may cover an operand, which stays as it is.
      const bool isUntouched = sum[i] == addend[i] && sum[i] == product[i];
      if (!isUntouched && sum[i] != product[i] + addend[i])
        return false;
    }
    return true;
  }

  void setPointers(const Matmul& matmul, const format::Gemm& gemm) const {
    for (const auto& [attribute, buffer] :
         {std::pair(CUBLASLT_MATMUL_DESC_BIAS_POINTER, gemm.bias()),
          std::pair(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, gemm.rhs_scale()),
          std::pair(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, gemm.lhs_scale())})
      if (buffer)
        set<CUdeviceptr>(cublasLt().operationSet, matmul.operation, attribute,
                         arena_.address(*buffer));
  }

  /// The algorithms to try, in order. There is no second round without the epilogue: adding the
  /// bias later would round twice.
  std::vector<GemmAlgorithm> candidates(const Problem& problem, const Matmul& matmul) const {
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
    return algorithmsFrom(std::span(offers).first(count), problem.depth,
                          [&](const auto& algorithm) { return supports(matmul, algorithm); });
  }

  bool supports(const Matmul& matmul, const cublasLtMatmulAlgo_t& algorithm) const {
    cublasLtMatmulHeuristicResult_t result = {};
    return cublasLt().algorithmCheck.attempt(handle_, matmul.operation, matmul.a, matmul.b,
                                             matmul.d, matmul.d, &algorithm,
                                             &result) == CUBLAS_STATUS_SUCCESS &&
           result.workspaceSize <= arena_.workspaceBytes();
  }

  int capability_;
  /// 0 if the GPU has none to spare.
  int fewerSms_;
  const Arena& arena_;
  CUstream stream_;
  LibraryHandle<cublasLtHandle_t> handle_;
  std::map<Problem, Matmul> matmuls_;
  std::set<const format::Gemm*> overlapping_;
};

Gemms::Gemms(const GpuInfo& gpu, const format::Program& program, const Arena& arena,
             const Kernels& kernels, Admission& admission, CUstream stream) {
  for (const format::Entry* entry : items(program.entries())) {
    // The latest collective, until the compute stream waits for it.
    int64_t running = -1;
    const auto& commands = items(entry->commands());
    for (uint32_t index = 0; index < commands.size(); ++index) {
      const format::Command& command = *commands[index];
      const auto& after = items(command.after());
      if (command.action_as_Collective())
        running = index;
      else if (command.stream() == format::kComputeStream &&
               std::find(after.begin(), after.end(), running) != after.end())
        running = -1;
      const format::Gemm* gemm = command.action_as_Gemm();
      if (!gemm)
        continue;
      if (!library_)
        library_ = std::make_unique<Library>(gpu, arena, stream);
      library_->add(*gemm, running >= 0, kernels, admission);
    }
  }
}

Gemms::~Gemms() = default;

void Gemms::leaveRoomForCollectives(TrialRunner& runner) {
  if (library_)
    library_->leaveRoomForCollectives(runner);
}

bool Gemms::covers(const format::Gemm& gemm) const {
  return library_->find(gemm).choice->has_value();
}

void Gemms::launch(const format::Gemm& gemm, bool isFirstMicroBatch) const {
  library_->launch(gemm, gemm.addend() && !(gemm.accumulates() && isFirstMicroBatch));
}

} // namespace ingot::cuda
