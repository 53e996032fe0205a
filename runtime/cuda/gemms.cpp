#include "runtime/cuda/gemms.h"

#include "runtime/cuda/gemm_algorithms.h"
#include "runtime/cuda/gemm_problem.h"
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

constexpr int kCandidates = 16;
/// What NCCL's kernels are taken to occupy.
constexpr int kCollectiveSms = 16;
/// Tensor cores keep only about 14 bits of a partial sum of fp8 products.
constexpr double kFp8Noise = 0x1p-9;

void* pointerTo(CUdeviceptr address) { return std::bit_cast<void*>(address); }

/// A problem in the library's terms.
struct Matmul {
  explicit Matmul(const GemmProblem& problem)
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
    const GemmProblem problem(gemm);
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

  const Matmul& find(const format::Gemm& gemm) const { return matmuls_.at(GemmProblem(gemm)); }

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

  /// Where a plan might add, runs the algorithm with each kind of addend, and without.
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
    trial.problem =
        fmt::format("{}, workspace {}", textOf(GemmProblem(gemm)), arena_.workspaceBytes());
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
  std::vector<GemmAlgorithm> candidates(const GemmProblem& problem, const Matmul& matmul) const {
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
  std::map<GemmProblem, Matmul> matmuls_;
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
      const auto isRunning = [&](uint32_t earlier) { return earlier == running; };
      if (command.action_as_Collective())
        running = index;
      else if (command.stream() == format::kComputeStream &&
               std::ranges::any_of(items(command.after()), isRunning))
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
