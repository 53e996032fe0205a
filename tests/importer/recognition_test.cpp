// The cases of fixtures/make_spelled.py: which become our own layers, and that all keep PyTorch's
// results, also where a query sees no key.

#include "tests/importer/modules.h"
#include "tests/support/fixture.h"
#include "tests/support/scratch_folder.h"

#include <regex>

namespace ingot::test {
namespace {

struct Case {
  std::string name;
  /// Regular expressions for the ops of its layer: one that must match, and one that must not.
  std::string has;
  std::string lacks = "$^";
};

const std::string kSoftmax = "ingot.exp ";
/// The library's layers have fused multiply-adds, and no imported op has.
const std::string kOwnDerivative = "ingot.fma";

/// In the order of the losses.
const Case kCases[] = {
    {"blind_addend", "attention.* bias .*causal = false", kSoftmax},
    {"blind_fill", "attention.* bias .*causal = false", kSoftmax},
    {"blind_twice", kSoftmax, "ingot.attention"},
    {"causal_addend", "attention.*causal = true", "attention.* (mask|bias) "},
    {"causal_buffer", "attention.*causal = true", "attention.* (mask|bias) "},
    {"causal_finite", "attention.* bias .*causal = true", "attention.* mask "},
    {"causal_oblong", "attention.* mask .*causal = false", kSoftmax},
    {"causal_padded", "attention.* mask .*causal = true", "attention.* bias "},
    {"channel_norm", kOwnDerivative},
    {"detached_norm", "sqrt", kOwnDerivative},
    {"folded", "attention.* bias ", kSoftmax},
    {"gelu_almost", "tanh", kOwnDerivative},
    {"gelu_fast", kOwnDerivative},
    {"gelu_tanh", kOwnDerivative},
    {"gradient_regions", "stop_gradient"},
    {"grouped_capped", "attention.*softcap.*tensor<2x6x1x4xf32>, tensor<2x6x1x4xf32>", "tanh"},
    {"inner_detach", "stop_gradient"},
    {"over_queries", kSoftmax, "ingot.attention"},
    {"picked_loss", "linear_cross_entropy", kSoftmax},
    {"python_number", "stop_gradient"},
    {"rms", kOwnDerivative},
    {"rotary", kOwnDerivative},
    {"shifted_loss", "linear_cross_entropy", kSoftmax},
    {"sliding", "attention.*causal = true.*window = 3", "attention.* (mask|bias) "},
    {"stale_views", "scatter"},
    {"summed", "ingot.attention", kSoftmax},
    {"table_of_doubles", "constant", "ingot.cos"},
    {"unbiased_norm", "sqrt", kOwnDerivative},
    {"variance_norm", kOwnDerivative},
};

/// The lines of the IR in which the losses have been recognised, by their layers.
std::map<std::string, std::string> opsByLayer(const std::filesystem::path& dumps) {
  std::map<std::string, std::string> ops;
  for (const auto& entry : std::filesystem::directory_iterator(dumps)) {
    if (!entry.path().string().ends_with("recognize-loss.mlir"))
      continue;
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line);)
      if (const size_t at = line.rfind("loc(\""); at != std::string::npos)
        ops[line.substr(at + 5, line.find('"', at + 5) - at - 5)] += line + "\n";
  }
  return ops;
}

class Spelled : public testing::TestWithParam<std::string> {};

TEST_P(Spelled, LayersAreRecognisedAndKeepTheirResults) {
  const Fixture reference("pt2/spelled");
  const ScratchFolder dumps;
  Graph graph;
  const ImportedModule module = importModule(graph, archiveNamed(GetParam()));
  graph.output("losses", module.outputs.at(1));
  graph.minimize(module.loss(), SGD{.rate = 0, .clip = 0}, {.outputs = {"losses"}});
  Trainer trainer(
      compile(graph, onTestDevice({.dumpIr = dumps.path(), .metadata = module.metadata})));
  trainer.loadWeights(archiveNamed(GetParam()));
  const std::vector<int32_t> mask = reference.read<int32_t>("mask");
  trainer.step({{"mask", mask}});

  const double bound = tolerance(f32, {.roundings = 100, .terms = 144});
  const Values losses = trainer.output("losses");
  ASSERT_EQ(losses.size(), std::size(kCases));
  std::map<std::string, std::string> ops = opsByLayer(dumps.path());
  for (size_t i = 0; const Case& each : kCases) {
    SCOPED_TRACE(each.name);
    EXPECT_NEAR(losses[i] / reference.read("losses")[i], 1, bound);
    ++i;
    EXPECT_TRUE(near(trainer.gradient(each.name + "/x"), reference.read(each.name + ".x"), bound));
    const std::string& own = ops[each.name];
    EXPECT_TRUE(std::regex_search(own, std::regex(each.has)));
    EXPECT_FALSE(std::regex_search(own, std::regex(each.lacks)));
  }

  trainer.set("causal_buffer/lower", Values(64, 1));
  EXPECT_THAT(errorOf([&] { trainer.step({{"mask", mask}}); }),
              testing::HasSubstr("a buffer that masks this attention has changed"));
}

TEST(LostInTheExport, GradientsAreRefused) {
  using testing::HasSubstr;
  EXPECT_THAT(errorOf([] { programOf("listed"); }), HasSubstr("plain list"));
  EXPECT_THAT(errorOf([] { programOf("lost"); }),
              testing::AllOf(HasSubstr("torch.autograd.Function"), HasSubstr("`no_grad` inside")));
  EXPECT_THAT(errorOf([] { programOf("lost_decomposed"); }),
              testing::AllOf(HasSubstr("torch.autograd.Function"), HasSubstr("look like `alias`")));
}

TEST(LostInTheExport, InputsThatWereOneTensorMustStayEqual) {
  Trainer trainer = trainerOf("merged");
  const Values some = {1, 2, 3};
  const Values others = {1, 2, 4};
  EXPECT_EQ(trainer.step({{"first", some}, {"second", some}}).loss, 0);
  EXPECT_THAT(errorOf([&] { trainer.step({{"first", some}, {"second", others}}); }),
              testing::HasSubstr("never reads its input 'first', which differs from 'second'"));
}

INSTANTIATE_TEST_SUITE_P(Recognition, Spelled, testing::Values("spelled", "spelled_decomposed"),
                         [](const auto& info) { return info.param; });

} // namespace
} // namespace ingot::test
