// Offload on the simulated GPU, whose copies run as late as the events allow.

#include "tests/offload/models.h"
#include "tests/support/scratch_folder.h"

#include <limits>

namespace ingot::test {
namespace {

/// Compares each of `kinds` with no offload. Each must move something.
void expectTheSameBits(const TokenModel& model, CompileOptions options,
                       const std::vector<Offload>& kinds) {
  const Values expected = traceOf(model, compile(model.graph, onGpu(options)));
  for (size_t i = 0; i < kinds.size(); ++i) {
    options.offload = kinds[i];
    const Program program = compile(model.graph, onGpu(options));
    EXPECT_GT(program.plan().hostBytes, 0) << i;
    EXPECT_TRUE(sameBits(traceOf(model, program), expected)) << i;
  }
}

const std::vector<Offload> kEachKind = {{.optimizer = true},
                                        {.gradients = true},
                                        {.parameters = true},
                                        {.activations = true},
                                        {.optimizer = true, .gradients = true},
                                        kEverything};

TEST(Offloading, EverythingChangesNoBit) {
  expectTheSameBits(deepMlp(), {.precision = f16}, {kEverything});
}

TEST(LongOffloading, NoKindChangesABitOfAGpt) {
  for (const DType precision : {f32, f16})
    expectTheSameBits(smallGpt(), {.precision = precision}, kEachKind);
}

TEST(LongOffloading, ChangesNoBitWithRecomputeOrWithoutFusion) {
  expectTheSameBits(smallGpt(), {.precision = bf16, .recompute = Recompute::full}, {kEverything});
  expectTheSameBits(deepMlp(), {.precision = bf16, .fusion = false}, {kEverything});
}

TEST(Offloading, TheBackwardPassWaitsForSlowCopies) {
  const TokenModel model = deepMlp();
  const Program program = compile(model.graph, onGpu({.precision = f16, .offload = kEverything}));
  auto firstNorm = [&](const Program& compiled) {
    Trainer trainer = startTraining(compiled);
    return trainer.accumulate(StepData(model, trainer).batches).gradNorm;
  };
  // The copies are slow indeed: with the waits for either direction gone, the result is wrong.
  const float norm = firstNorm(program);
  for (const uint32_t stream : {format::kToHostStream, format::kToDeviceStream}) {
    const auto hasty = unpack(program);
    const auto& commands = hasty->entries[hasty->steps[0]->accumulate]->commands;
    for (const auto& command : commands)
      std::erase_if(command->after, [&](uint32_t i) { return commands[i]->stream == stream; });
    EXPECT_NE(firstNorm(pack(*hasty)), norm) << stream;
  }
}

TEST(Offloading, ACheckpointGoesOnWithOrWithoutIt) {
  const TokenModel model = deepMlp();
  const std::array programs = {
      compile(model.graph, onGpu({.precision = f16})),
      compile(model.graph, onGpu({.precision = f16, .offload = kEverything}))};
  for (const size_t from : {0, 1}) {
    const ScratchFolder folder;
    Trainer saver = startTraining(programs.at(from));
    traceOf(model, saver, 1);
    // Half of a step, so that the gradients are saved too.
    saver.advance(StepData(model, saver).batches, kMicroBatches / 2);
    saver.save(folder.path() / "saved");
    Trainer loader(programs.at(1 - from));
    loader.load(folder.path() / "saved");
    EXPECT_TRUE(sameBits(traceOf(model, loader), traceOf(model, saver))) << from;
  }
}

TEST(Offloading, EvaluationAndTheUsersWritesSeeTheHostsWeights) {
  const TokenModel model = deepMlp();
  auto losses = [&](const Offload& offload) {
    Trainer trainer =
        startTraining(compile(model.graph, onGpu({.precision = f16, .offload = offload})));
    const StepData data(model, trainer);
    const float before = trainer.evaluate(data.batches[0]).loss;
    trainer.set("layer/5/bias", randomValues(16, 1));
    const Values weights = allWeights(trainer);
    const Ids outside(model.tokens, 16);
    EXPECT_THROW(trainer.step({{"ids", outside}, {"labels", outside}}), InputError);
    EXPECT_TRUE(sameBits(allWeights(trainer), weights));
    return Values{before, trainer.evaluate(data.batches[0]).loss};
  };
  const Values expected = losses({});
  EXPECT_NE(expected[0], expected[1]);
  EXPECT_EQ(losses(kEverything), expected);
}

TEST(Offloading, TheLossScaleFollowsGradientsOnTheHost) {
  Trainer trainer = scaledLinear({});
  expectScaleToDouble(trainer);
  const Values weights = allWeights(trainer);
  EXPECT_TRUE(trainer.step({{"x", Values(4, std::numeric_limits<float>::infinity())}}).skipped);
  EXPECT_EQ(trainer.hyperparameter("loss_scale"), 16);
  EXPECT_TRUE(sameBits(allWeights(trainer), weights));
}

TEST(Offloading, AnyOptimizerKeepsItsBits) {
  // Sums of rows and columns can move to the host; a product and a tanh cannot.
  auto rule = [](Update& update) {
    const Tensor state = update.state("momentum");
    const Tensor m = 0.9 * state + update.gradient;
    update.assign(state, m);
    const Tensor turned = matmul(matmul(m, transpose(m)), m);
    return update.weight - tanh(turned) - m / sqrt(sum(square(m), {0})) * mean(abs(m));
  };
  Graph g;
  const Shape shape = {130, 6};
  const Tensor weight = g.root().parameter("weight", shape, init::zeros());
  g.minimize(mean(weight * g.input("x", f32, shape)), Optimizer{.rule = rule});
  auto weightsWith = [&](const Offload& offload) {
    Trainer trainer(compile(g, onGpu({.offload = offload})));
    for (const uint32_t seed : {1, 2})
      trainer.step({{"x", randomValues(elementCount(shape), seed)}});
    return allWeights(trainer);
  };
  EXPECT_TRUE(sameBits(weightsWith(kEverything), weightsWith({})));
}

TEST(Offloading, AMalformedProgramIsRefused) {
  using format::Buffer;
  using format::ProgramT;
  static constexpr auto on = [](ProgramT& p, uint32_t stream) -> format::CommandT& {
    return **std::ranges::find(p.entries[p.steps[0]->apply]->commands, stream,
                               &format::CommandT::stream);
  };
  static constexpr auto copy = [](ProgramT& p) -> format::Transfer& {
    return on(p, format::kToDeviceStream).action.AsCopy()->transfers[0];
  };
  static constexpr auto call = [](ProgramT& p, uint32_t stream) -> format::CallT& {
    return *on(p, stream).action.AsLaunch()->calls[0];
  };
  const std::pair<const char*, void (*)(ProgramT&)> faults[] = {
      {"a GPU's and its host's", [](ProgramT& p) { p.spaces[1]->device = p.spaces[0]->device; }},
      {"for another device", [](ProgramT& p) { p.spaces.pop_back(); }},
      {"outside its space", [](ProgramT& p) { p.spaces[1]->state_bytes = 0; }},
      {"outside its space", [](ProgramT& p) { copy(p) = {copy(p).to(), copy(p).from()}; }},
      {"sizes differ", [](ProgramT& p) { copy(p) = {copy(p).from(), Buffer(0, 0, 1)}; }},
      {"outside its space",
       [](ProgramT& p) { call(p, format::kHostStream).arguments[0] = Buffer(0, 0, 4); }},
      {"outside its space",
       [](ProgramT& p) { call(p, format::kComputeStream).arguments[0] = Buffer(1, 0, 4); }},
      {"kernel is for another device",
       [](ProgramT& p) { call(p, format::kHostStream).kernel = 0; }},
      {"wrong stream", [](ProgramT& p) { on(p, format::kHostStream).stream = 0; }},
  };
  const Program program =
      compile(deepMlp().graph, onGpu({.precision = f16, .offload = kEverything}));
  for (const auto& [message, damage] : faults) {
    const auto contents = unpack(program);
    damage(*contents);
    EXPECT_TRUE(mentions(errorOf([&] { pack(*contents); }), {message}));
  }

  const auto huge = unpack(program);
  huge->spaces[1]->transient_bytes = 1024 * 1024_GiB;
  EXPECT_TRUE(mentions(errorOf([&] { Trainer{pack(*huge)}; }), {"host's memory", "offload less"}));
}

} // namespace
} // namespace ingot::test
