// A library that misbehaves must lead to a right result and a report.

#include "tests/runtime/cuda/launches.h"
#include "tests/runtime/cuda/toy_programs.h"
#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"
#include "tests/support/tolerance.h"

#include <ingot/checkpoint.h>
#include <ingot/warnings.h>

#include <cmath>

namespace ingot::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Values = std::vector<float>;

constexpr const char* kAlgorithms = "INGOT_SIM_ALGORITHMS";

Values sines(float frequency) {
  Values values(ToyGemm::kElements);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = std::sin(frequency * static_cast<float>(i + 1));
  return values;
}

/// Each test starts with an empty cache.
class Admission : public testing::Test {
protected:
  Admission() {
    setNoteHandler([this](std::string_view text) { notes.emplace_back(text); });
    setWarningHandler([this](std::string_view text) { warnings.emplace_back(text); });
  }
  ~Admission() override {
    setNoteHandler({});
    setWarningHandler({});
  }

  Trainer start(const TrainerOptions& options = {}) {
    notes.clear();
    warnings.clear();
    Trainer trainer(program, options);
    trainer.set("lhs", lhs);
    trainer.set("rhs", rhs);
    return trainer;
  }

  /// The product must be right, and come from the library unless there was a warning.
  Values productOf(Trainer& trainer) const {
    trainer.set("fallback", Values{0});
    trainer.predict({});
    std::vector<double> expected(ToyGemm::kElements);
    for (int64_t row = 0; row < ToyGemm::kRows; ++row) {
      for (int64_t column = 0; column < ToyGemm::kColumns; ++column) {
        for (int64_t k = 0; k < ToyGemm::kDepth; ++k)
          expected[toy.out.at(0, row, column)] +=
              double{lhs[toy.lhs.at(0, row, k)]} * rhs[toy.rhs.at(0, k, column)];
      }
    }
    const Values result = trainer.get("result");
    EXPECT_LT(relativeError(result, expected), tolerance(f32, {.terms = ToyGemm::kDepth}));
    EXPECT_EQ(trainer.get("fallback").at(0), warnings.empty() ? 0 : 1);
    return result;
  }

  Values product(const TrainerOptions& options = {}) {
    Trainer trainer = start(options);
    return productOf(trainer);
  }

  /// Whether the plain kernel runs while a trainer starts.
  bool holdsATrial() {
    return launchesOf([&] { start(); }).contains("product");
  }

  const ScratchFiles folder;
  const Knob cache{"INGOT_CACHE_DIR", folder / "cache"};
  const ToyGemm toy;
  const Program program = pack(gpuGemm(toy));
  const Values lhs = sines(1.3F);
  const Values rhs = sines(0.7F);
  std::vector<std::string> notes, warnings;
};

TEST_F(Admission, ASoundLibraryGetsNoReportEvenForUnevenSplits) {
  for (const char* offers : {"", "awkward"}) {
    const Knob algorithms(kAlgorithms, offers);
    product();
    EXPECT_THAT(notes, IsEmpty());
    EXPECT_THAT(warnings, IsEmpty());
  }
}

TEST_F(Admission, AnUnevenSplitThatIsKnownToBeWrongIsChanged) {
  const Knob algorithms(kAlgorithms, "uneven");
  // The second report comes from the cache.
  for (int run = 0; run < 2; ++run) {
    product();
    EXPECT_THAT(notes, ElementsAre(HasSubstr(
                           "with algorithm 66: its uneven split-K of 2 was changed to 1")));
    EXPECT_THAT(warnings, IsEmpty());
  }
}

TEST_F(Admission, SplitsThatCannotBeChangedLeaveThePlainKernelAndItsCost) {
  const Knob algorithms(kAlgorithms, "bad");
  product();
  EXPECT_THAT(
      warnings,
      ElementsAre(ContainsRegex(
          R"(matmul 1 x f32 \[3,5\] x \[5,4\]: it offers none .* measured [0-9.]*[1-9][0-9.]* ms a call; the program has 1 )")));
}

struct Flaw {
  const char* name;
  const char* report;
};

class FlawedLibrary : public Admission, public testing::WithParamInterface<Flaw> {};

TEST_P(FlawedLibrary, GivesWayToItsNextAlgorithm) {
  const Knob algorithms(kAlgorithms, GetParam().name);
  product();
  EXPECT_THAT(notes,
              ElementsAre(AllOf(HasSubstr("with algorithm 0: "), HasSubstr(GetParam().report))));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_P(FlawedLibrary, GivesWayToThePlainKernel) {
  const Knob algorithms(kAlgorithms, std::string("only-") + GetParam().name);
  product();
  EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr(GetParam().report), HasSubstr(" ms a call"))));
}

INSTANTIATE_TEST_SUITE_P(Flaws, FlawedLibrary,
                         testing::Values(Flaw{"broken", "fails to run"},
                                         Flaw{"wrong", "where the plain kernel gives"},
                                         Flaw{"reads-c", "nan where the plain kernel gives"},
                                         Flaw{"varying", "does not repeat its bits"},
                                         Flaw{"adds-first", "gives other bits with beta = 1"}),
                         [](const auto& info) {
                           std::string name = info.param.name;
                           std::erase(name, '-');
                           return name;
                         });

TEST_F(Admission, OneLostTermShowsInSixteenBits) {
  const Knob algorithms(kAlgorithms, "only-wrong");
  for (const format::Element element : {format::Element::BF16, format::Element::F16}) {
    warnings.clear();
    const Trainer trainer(pack(gpuGemm({.operands = element, .result = element, .biasOffset = 8})));
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("where the plain kernel gives")));
  }
}

TEST_F(Admission, AnAlgorithmThatFaultsIsNamedAndTheNextStartPassesItOver) {
  const Knob algorithms(kAlgorithms, "faulting");
  EXPECT_THAT(errorOf<Error>([&] { start(); }), HasSubstr("algorithm 2 has faulted on the matmul"));
  product();
  EXPECT_THAT(notes, ElementsAre(HasSubstr("algorithm 2 has faulted before")));
}

TEST_F(Admission, AChoiceIsStoredForItsGpuAndLibrary) {
  EXPECT_TRUE(holdsATrial());
  EXPECT_FALSE(holdsATrial());
  for (const auto& [variable, value] :
       {std::pair("INGOT_SIM_CUBLASLT_VERSION", "130999"),
        std::pair("INGOT_SIM_COMPUTE_CAPABILITY", "89"), std::pair("INGOT_CACHE_MIB", "0")}) {
    const Knob other(variable, value);
    EXPECT_TRUE(holdsATrial()) << variable;
  }
  for (const auto& file : std::filesystem::directory_iterator(folder / "cache/kernel-choices"))
    std::filesystem::resize_file(file, file.file_size() - 4);
  EXPECT_TRUE(holdsATrial());
  EXPECT_FALSE(holdsATrial());
}

TEST_F(Admission, AFailureToRunIsNotStored) {
  for (const char* offers : {"broken", "only-broken"}) {
    const Knob algorithms(kAlgorithms, offers);
    start();
  }
  EXPECT_TRUE(holdsATrial());
}

TEST_F(Admission, TuningTakesTheFastestAndChangesNoOtherRun) {
  const Knob algorithms(kAlgorithms, "slow");
  const Values tuned = product({.tune = true});
  EXPECT_THAT(notes, ElementsAre(ContainsRegex("tuned the matmul .*: algorithm (0|66) takes")));
  const Values untuned = product();
  EXPECT_NE(untuned, tuned);
  EXPECT_EQ(product({.tune = true}), tuned);
  EXPECT_THAT(notes, testing::Not(testing::Contains(HasSubstr("tuned"))));
  const Knob off("INGOT_CACHE_MIB", "0");
  EXPECT_EQ(product(), untuned);
}

TEST_F(Admission, TuningTakesNoWrongAlgorithm) {
  const Knob algorithms(kAlgorithms, "only-wrong");
  product({.tune = true});
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("where the plain kernel gives")));
}

TEST_F(Admission, ACheckpointKeepsItsChoicesWithoutTheCache) {
  const Knob algorithms(kAlgorithms, "slow");
  const Knob off("INGOT_CACHE_MIB", "0");
  Trainer tuned = start({.tune = true});
  const Values expected = productOf(tuned);
  tuned.save(folder / "tuned");
  EXPECT_EQ(describeCheckpoint(folder / "tuned").kernelChoices.size(), 1);

  Trainer resumed = start();
  // This also captures a graph with the other algorithm.
  EXPECT_NE(productOf(resumed), expected);
  resumed.loadWeights(folder / "tuned");
  EXPECT_NE(productOf(resumed), expected);
  resumed.load(folder / "tuned");
  EXPECT_THAT(notes, ElementsAre(HasSubstr("keeping the saved run's kernels for 1 of 1")));
  EXPECT_EQ(resumed.get("result"), expected);
  EXPECT_EQ(productOf(resumed), expected);
}

TEST_F(Admission, ACheckpointWhoseChoiceIsGoneWarns) {
  {
    const Knob algorithms(kAlgorithms, "slow");
    start().save(folder / "slow");
  }
  start().load(folder / "slow");
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr("which does not run here; it goes on with algorithm 0")));
}

} // namespace
} // namespace ingot::test
