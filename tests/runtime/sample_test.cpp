#include "tests/runtime/refusal.h"
#include "tests/runtime/toy_program.h"

#include <ingot/sample.h>

#include <map>
#include <utility>

namespace ingot::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pair;
using Ids = std::vector<int32_t>;

class SampleTest : public testing::Test {
protected:
  static constexpr int64_t kDraws = 3000;
  /// Four standard deviations of a share of that many draws.
  static constexpr double kTolerance = 0.037;

  /// How often a token was so many places beyond the likeliest one.
  std::map<int, double> shares(SampleOptions options) {
    options.tokens = kDraws;
    std::map<int, double> shares;
    int32_t previous = 0;
    for (const int32_t token : sample(model, Ids{previous}, options))
      shares[(token + 255 - std::exchange(previous, token)) % 256] += 1.0 / kDraws;
    return shares;
  }

  Trainer model{pack(toySampling()), {.threads = 1}};
};

TEST_F(SampleTest, ContinuesFromTheLastTokenInAndBeyondTheContext) {
  EXPECT_THAT(sample(model, Ids{50, 7}, {.tokens = 5, .temperature = 0}),
              ElementsAre(8, 9, 10, 11, 12));
  EXPECT_THAT(sample(model, Ids{1, 2, 3, 90}, {.tokens = 2, .topK = 1}), ElementsAre(91, 92));
}

TEST_F(SampleTest, EndsAtAnyOfItsStops) {
  EXPECT_THAT(sample(model, Ids{7}, {.temperature = 0, .stop = 10}), ElementsAre(8, 9));
  EXPECT_THAT(sample(model, Ids{7}, {.temperature = 0, .stops = {12, 9}}), ElementsAre(8));
}

TEST_F(SampleTest, DrawsFromTheSoftmaxAtTheTemperature) {
  EXPECT_NEAR(shares({})[1], 0.25, kTolerance);
  EXPECT_NEAR(shares({.temperature = 0.5})[0], 0.75, kTolerance);
  EXPECT_THAT(shares({.topK = 2}), ElementsAre(Pair(0, DoubleNear(2.0 / 3, kTolerance)),
                                               Pair(1, DoubleNear(1.0 / 3, kTolerance))));
}

TEST_F(SampleTest, TopPKeepsTheFewestTokensThatReachIt) {
  EXPECT_THAT(shares({.topP = 0.6}), ElementsAre(Pair(0, DoubleNear(2.0 / 3, kTolerance)),
                                                 Pair(1, DoubleNear(1.0 / 3, kTolerance))));
  EXPECT_EQ(shares({.topP = 0.8}).size(), 3);
  // It applies to what the temperature and topK leave.
  EXPECT_EQ(shares({.topK = 2, .topP = 0.6}).size(), 1);
  EXPECT_EQ(shares({.temperature = 0.5, .topP = 0.6}).size(), 1);
}

TEST_F(SampleTest, StreamsTextAndHoldsBackWhatMayBeAStop) {
  std::vector<std::string> pieces;
  SampleOptions options = {.tokens = 8, .temperature = 0, .stopTexts = {"cdx", "gh", "fgh"}};
  options.onText = [&](size_t /*prompt*/, std::string_view piece) { pieces.emplace_back(piece); };
  EXPECT_EQ(sampleText(model, "a", std::nullopt, options), "bcde");
  EXPECT_THAT(pieces, ElementsAre("b", "cde"));
  pieces.clear();
  options.tokens = 3;
  EXPECT_EQ(sampleText(model, "a", std::nullopt, options), "bcd");
  EXPECT_THAT(pieces, ElementsAre("b", "cd"));
  EXPECT_REFUSED("need a tokenizer", sample(model, Ids{0}, options));
}

TEST_F(SampleTest, ACallbackSeesEachTokenAndMayEndItsSample) {
  Decoder decoder(model);
  const auto isSmall = [](size_t /*prompt*/, int32_t token) { return token % 10 < 3; };
  EXPECT_THAT(sampleBatch(decoder, {{0}, {5, 21}}, {.temperature = 0, .onToken = isSmall}),
              ElementsAre(Ids{1, 2, 3}, Ids{22, 23}));
}

TEST_F(SampleTest, StaysInsideTheVocabulary) {
  EXPECT_THAT(sample(model, Ids{0}, {.tokens = 4, .temperature = 0, .vocabulary = 3}),
              ElementsAre(1, 2, 0, 1));
}

TEST_F(SampleTest, TheSeedDecides) {
  EXPECT_EQ(sample(model, Ids{0}, {.seed = 1}), sample(model, Ids{0}, {.seed = 1}));
  EXPECT_NE(sample(model, Ids{0}, {.seed = 1}), sample(model, Ids{0}, {.seed = 2}));
}

TEST_F(SampleTest, RefusesWhatItCannotSample) {
  EXPECT_REFUSED("at least one token", sample(model, {}));
  EXPECT_REFUSED("has 5 tokens, and the model takes at most 4", sample(model, Ids(5)));
  EXPECT_REFUSED("temperature", sample(model, Ids{0}, {.temperature = -1}));
  Trainer batched(pack(toyTraining()));
  EXPECT_REFUSED("[1,seq], not [2,3]", sample(batched, Ids{0}));
}

} // namespace
} // namespace ingot::test
