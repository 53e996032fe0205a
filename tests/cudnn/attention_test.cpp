// cuDNN's attention on the simulated GPU, whose stand-in for cuDNN evaluates the graph that it is
// given. Its last bits differ from those of our kernels, which shows who has run.

#include "tests/codegen/cuda/programs.h"
#include "tests/conformance/oracle.h"
#include "tests/runtime/cuda/knob.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/tolerance.h"

#include <gmock/gmock.h>
#include <ingot/profile.h>
#include <ingot/warnings.h>

namespace ingot::test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int64_t kTime = 66;

/// Two attentions of one shape with grouped heads: on tensors of their own, and then on the parts
/// of one projection.
Experiment twoLayouts() {
  Experiment e;
  const Shape group = {1, kTime, 1, 16};
  const Tensor first = attention(e.scope(), e.input({1, kTime, 2, 16}) * 4, e.input(group),
                                 e.input(group), {.causal = true});
  const Tensor all = concat({first, first}, 2) + e.input({1, kTime, 4, 16});
  e.observe(attention(e.scope(), slice(all, 2, 0, 2), slice(all, 2, 2, 3), slice(all, 2, 3, 4),
                      {.causal = true}));
  return e;
}

class Cudnn : public ::testing::Test {
protected:
  Cudnn() {
    setWarningHandler(
        [this](std::string_view message) { warnings += std::string(message) + '\n'; });
    setNoteHandler([this](std::string_view message) { notes += std::string(message) + '\n'; });
  }
  ~Cudnn() override {
    setWarningHandler({});
    setNoteHandler({});
  }

  /// On a machine that has admitted nothing yet. `library` is for INGOT_SIM_CUDNN.
  Observation run(Experiment& experiment, CompileOptions options = {.precision = bf16},
                  const std::string& library = "") {
    std::filesystem::remove_all(cache_.path() / "kernel-choices");
    warnings = notes = "";
    const Knob behaviour("INGOT_SIM_CUDNN", library);
    options.arch = "sm_90";
    return experiment.run(options);
  }

  /// Returns what it has given.
  Observation expectToFollowTheInterpreter(Experiment& experiment, DType precision,
                                           const std::string& library = "") {
    const Observation actual = run(experiment, {.precision = precision}, library);
    expectClose(actual, experiment.interpret(precision),
                tolerance(precision, {.roundings = 4, .terms = kTime}));
    return actual;
  }

  /// Both passes are cuDNN's, and are right.
  Observation expectToServe(Experiment& experiment, DType precision) {
    const Observation both = expectToFollowTheInterpreter(experiment, precision);
    EXPECT_THAT(warnings + notes, IsEmpty());
    const Observation forward =
        expectToFollowTheInterpreter(experiment, precision, "none,backward");
    EXPECT_EQ(both.at("output/0"), forward.at("output/0"));
    EXPECT_NE(both.at("gradient/input0"), forward.at("gradient/input0"));
    EXPECT_NE(both.at("output/0"),
              run(experiment, {.precision = precision}, "none").at("output/0"));
    return both;
  }

  std::string warnings, notes;

private:
  ScratchFolder cache_;
  Knob folder_{"INGOT_CACHE_DIR", cache_.path()};
  Knob device_{"INGOT_TEST_DEVICE", "cuda"};
  Knob capability_{"INGOT_SIM_COMPUTE_CAPABILITY", "90"};
};

TEST_F(Cudnn, RunsCausalAttentionWithGroupedHeads) {
  Experiment e = twoLayouts();
  expectToServe(e, bf16);
}

TEST_F(Cudnn, RunsCrossAttentionWhoseKeysAndValuesNeedNoGradient) {
  Experiment e;
  const Tensor q = e.input({2, kTime, 2, 24});
  const auto constant = [&](int64_t size) {
    return cast(e.integers({2, 70, 2, size}, 9), f32) / 4 - 1;
  };
  e.observe(attention(e.scope(), q, constant(24), constant(8), {.scale = 0.75}));
  expectToServe(e, f16);
}

/// Queries whose heads are not adjacent, keys that start off 16 bytes, values that the batch
/// shares, and a result and a gradient in rows of an odd length.
Experiment awkwardLayouts() {
  Experiment e;
  const Tensor q = transpose(e.input({2, kTime, 8, 2}));
  const Tensor k = slice(e.input({2, kTime, 2, 11}), 3, 3, 11);
  const Tensor v = broadcast(e.input({1, kTime, 2, 8}), {2, kTime, 2, 8});
  e.observe(concat({e.input({2, kTime, 2, 3}), attention(e.scope(), q, k, v)}, 3));
  return e;
}

TEST_F(Cudnn, TakesHeadsThatMustBeCopiedForIt) {
  Experiment e = awkwardLayouts();
  const Observation expected = expectToServe(e, bf16);
  EXPECT_EQ(run(e, {.precision = bf16, .fusion = false}), expected);
}

TEST_F(Cudnn, GivesTheSameBitsUnderRecomputationAndABudget) {
  Experiment e = twoLayouts();
  const Observation expected = run(e);
  const CompileOptions recomputed = {
      .precision = bf16, .arch = "sm_90", .recompute = Recompute::full};
  EXPECT_EQ(run(e, recomputed), expected);

  CompileOptions asRun = onGpu(recomputed);
  asRun.lossScaling = false;
  const Plan plan = compile(e.graph(), asRun).plan();
  EXPECT_EQ(run(e, {.precision = bf16, .memoryBudget = plan.peakBytes}), expected);
  // A budget that has no room for the workspace changes no choice.
  EXPECT_THROW(run(e, {.precision = bf16, .memoryBudget = plan.parts.workspace}), InputError);
}

using LongCudnn = Cudnn;

TEST_F(LongCudnn, GivesALlamaTheSameBitsUnderEveryPlan) {
  Experiment e;
  const models::LlamaConfig config = {
      .layers = 2, .heads = 2, .kvHeads = 1, .width = 32, .hidden = 48, .vocab = 64, .seq = kTime};
  e.observe(models::llama(e.scope(), e.integers({1, kTime}, config.vocab), config).logits);
  const Observation expected = run(e);
  EXPECT_NE(run(e, {.precision = bf16}, "none"), expected);
  EXPECT_EQ(run(e, {.precision = bf16, .fusion = false}), expected);
  EXPECT_EQ(run(e, {.precision = bf16, .recompute = Recompute::selective}), expected);
  EXPECT_EQ(run(e, {.precision = bf16, .recompute = Recompute::full}), expected);
  EXPECT_EQ(run(e, {.precision = bf16, .offload = {.activations = true}}), expected);
}

struct Misbehaviour {
  const char* library;
  const char* report;
};

TEST_F(Cudnn, ThatIsOldOrWillNotStartLeavesANoteAndOurBits) {
  Experiment e = twoLayouts();
  const Observation own = run(e, {.precision = bf16, .cudnn = false});
  EXPECT_THAT(warnings + notes, IsEmpty());
  for (const auto& [library, report] :
       {Misbehaviour{"old", "cuDNN 9.1.0 is older than cuDNN 9.19.0"},
        Misbehaviour{"uncreatable", "NOT_INITIALIZED"}}) {
    EXPECT_EQ(run(e, {.precision = bf16}, library), own) << library;
    EXPECT_THAT(notes, ::testing::AllOf(HasSubstr(report), HasSubstr("`--cudnn off` frees")));
    EXPECT_THAT(warnings, IsEmpty());
  }
}

TEST_F(Cudnn, WhoseForwardPassWillNotDoLeavesAWarningAndOurBits) {
  Experiment e = twoLayouts();
  const Observation own = expectToFollowTheInterpreter(e, bf16, "old");
  for (const auto& [library, report] :
       std::initializer_list<Misbehaviour>{{"none", "offers none"},
                                           {"unsupported", "CUDNN_STATUS_NOT_SUPPORTED"},
                                           {"unbuildable", "CUDNN_STATUS_INTERNAL_ERROR"},
                                           {"greedy", "wants a workspace of"},
                                           {"failing", "CUDNN_STATUS_EXECUTION_FAILED"},
                                           {"wrong", "where the plain kernel gives"},
                                           {"wrong,strided", "where the plain kernel gives"},
                                           {"varying", "does not repeat its bits"},
                                           {"statistics", "gives a log-sum-exp of"}}) {
    SCOPED_TRACE(library);
    // The backward pass is admitted, but cannot follow our forward pass.
    EXPECT_EQ(run(e, {.precision = bf16}, std::string(library) + ",forward"), own);
    EXPECT_THAT(warnings,
                ::testing::ContainsRegex("forward pass of the causal attention.* ms a call"));
    EXPECT_THAT(warnings + notes, HasSubstr(report));
  }
}

TEST_F(Cudnn, WhoseBackwardPassWillNotDoLeavesAWarningAndARightResult) {
  Experiment e = twoLayouts();
  const Observation expected = expectToFollowTheInterpreter(e, bf16, "none,backward");
  for (const char* library : {"unbuildable", "failing", "wrong", "wrong,strided", "varying"}) {
    EXPECT_EQ(run(e, {.precision = bf16}, std::string(library) + ",backward"), expected) << library;
    EXPECT_THAT(warnings, HasSubstr("backward pass of the causal attention")) << library;
  }
}

TEST_F(Cudnn, WithAWrongEngineRunsTheNext) {
  Experiment e = twoLayouts();
  const Observation expected = run(e);
  EXPECT_EQ(run(e, {.precision = bf16}, "wrong,spare"), expected);
  EXPECT_THAT(notes, ::testing::ContainsRegex("with engine 3 .*engine 2 .* gives"));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Cudnn, IsInThePlanAndTheProfileUnlessItIsOffOrTheGpuIsOlder) {
  Graph graph;
  const Tensor x =
      broadcast(graph.root().parameter("x", {1, 128, 1, 8}, init::normal(1)), {1, 128, 2, 8});
  graph.minimize(sum(square(attention(graph.root() / "attention", x, x, x))), SGD{});
  const auto workspaceOf = [&](const CompileOptions& options) {
    return compile(graph, onGpu(options)).plan().parts.workspace;
  };
  EXPECT_EQ(workspaceOf({.precision = bf16, .arch = "sm_89"}), 0);
  EXPECT_EQ(workspaceOf({.precision = bf16, .arch = "sm_90", .cudnn = false}), 0);

  // `verifyPasses` checks the fallback, whose statistics are the interpreter's.
  const Program program =
      compile(graph, onGpu({.precision = bf16, .arch = "sm_90", .verifyPasses = true}));
  // The scores' gradients, the margin, and a sum for each query.
  EXPECT_EQ(program.plan().parts.workspace, (2 * 2 * 128 * 128) + 64_KiB + (4 * 2 * 128));
  Trainer trainer(program);
  EXPECT_EQ(trainer.allocatedBytes(), program.plan().peakBytes);
  trainer.startProfile();
  trainer.step(Batch());
  EXPECT_EQ(std::ranges::count(trainer.stopProfile().kernels, "cuDNN", &ProfileRow::kernel), 2);
}

TEST_F(Cudnn, ADamagedCommandIsRefused) {
  Experiment e = twoLayouts();
  const Program program = compile(e.graph(), onGpu({.precision = bf16, .arch = "sm_90"}));
  using Attention = format::AttentionT;
  const std::pair<const char*, void (*)(Attention&)> damages[] = {
      {"no fallback", [](Attention& a) { a.fallback.clear(); }},
      {"impossible size", [](Attention& a) { a.groups = 0; }},
      {"not of 16 bits", [](Attention& a) { a.element = format::Element::F32; }},
      {"buffer is missing", [](Attention& a) { a.k.reset(); }},
      {"buffer is missing", [](Attention& a) { a.workspace.reset(); }},
      {"outside its space",
       [](Attention& a) { *a.workspace = {format::kAttentionSpace, 0, 1_GiB}; }},
      {"larger than its buffer", [](Attention& a) { ++a.queries; }},
      {"misaligned", [](Attention& a) { --a.q->time_stride; }}};
  for (const auto& [message, damage] : damages) {
    format::ProgramT tables;
    contentsOf(program).UnPackTo(&tables);
    for (const auto& command : tables.entries[tables.steps[0]->accumulate]->commands) {
      if (Attention* attention = command->action.AsAttention())
        damage(*attention);
    }
    flatbuffers::FlatBufferBuilder builder;
    format::FinishProgramBuffer(builder, format::Program::Pack(builder, &tables));
    const std::span<const uint8_t> bytes(builder.GetBufferPointer(), builder.GetSize());
    EXPECT_THAT([&] { Program(std::vector(bytes.begin(), bytes.end())); },
                ::testing::ThrowsMessage<InputError>(HasSubstr(message)));
  }
}

} // namespace
} // namespace ingot::test
