#include "tests/functional/cases.h"

namespace ingot::test {
namespace {

const Cases kCases = {
    {"gatherLast", [](In in) { return gather(in("a"), 1, in("picks")); }},
    {"gatherFirst",
     [](In in) { return gather(slice(in("ties"), 1, 0, 3), 0, slice(in("picks"), 1, 0, 3)); }},
    {"gatherBroadcast",
     [](In in) { return gather(in("cube"), -1, unsqueeze(slice(in("picks"), 0, 0, 2), 1)); }},
    {"gatherBooleans", [](In in) { return gather(in("a") > 0, 1, in("picks")); }},
    {"scatterReplace",
     [](In in) {
       return scatter(in("a"), 1, slice(argsort(in("b")), 1, 0, 2), slice(in("p"), 1, 0, 2));
     }},
    {"scatterNumber", [](In in) { return scatter(in("a"), 1, in("picks"), 7); }},
    {"scatterSum",
     [](In in) { return scatter(in("p"), 1, in("picks"), in("zeros"), {ScatterReduction::sum}); }},
    {"scatterSumAlone",
     [](In in) {
       return scatter(transpose(in("b")), 0, transpose(in("picks")), transpose(in("zeros")),
                      {ScatterReduction::sum, false});
     }},
    {"scatterProd",
     [](In in) { return scatter(in("p"), 1, in("picks"), in("zeros"), {ScatterReduction::prod}); }},
    {"scatterProdAlone",
     [](In in) {
       return scatter(transpose(in("b")), 0, transpose(in("picks")), transpose(in("zeros")),
                      {ScatterReduction::prod, false});
     }},
    {"scatterMean",
     [](In in) { return scatter(in("p"), 1, in("picks"), in("zeros"), {ScatterReduction::mean}); }},
    {"scatterMeanAlone",
     [](In in) {
       return scatter(transpose(in("b")), 0, transpose(in("picks")), transpose(in("zeros")),
                      {ScatterReduction::mean, false});
     }},
    {"scatterMax",
     [](In in) { return scatter(in("p"), 1, in("picks"), in("zeros"), {ScatterReduction::max}); }},
    {"scatterMaxAlone",
     [](In in) {
       return scatter(transpose(in("b")), 0, transpose(in("picks")), transpose(in("zeros")),
                      {ScatterReduction::max, false});
     }},
    {"scatterMin",
     [](In in) { return scatter(in("p"), 1, in("picks"), in("zeros"), {ScatterReduction::min}); }},
    {"scatterMinAlone",
     [](In in) {
       return scatter(transpose(in("b")), 0, transpose(in("picks")), transpose(in("zeros")),
                      {ScatterReduction::min, false});
     }},
    {"scatterIntegers",
     [](In in) {
       return scatter(slice(in("picks") - 2, 1, 0, 4), 1, in("picks"), in("picks") * in("picks"),
                      {ScatterReduction::max});
     }},
    {"indexSelect", [](In in) { return indexSelect(in("cube"), -1, in("picks")); }},
    {"indexAdd",
     [](In in) {
       return indexScatter(in("ties"), 0, slice(select(in("picks"), 0, 0), 0, 0, 3), in("a"),
                           {ScatterReduction::sum});
     }},
    {"indexSum", [](In in) { return indexSum(in("ties"), 0, in("picks"), in("zeros")); }},
    {"indexMax", [](In in) { return indexMax(in("nans"), 1, in("picks")).indices; }},
    {"indexGet",
     [](In in) {
       return indexGet(select(in("image"), 0, 0),
                       {slice(in("picks"), 1, 0, 1), select(in("picks"), 0, 1)});
     }},
    {"indexPut",
     [](In in) {
       return indexPut(in("ties"), {select(in("picks"), 0, 0), select(in("picks"), 0, 1)},
                       select(in("zeros"), 0, 0), {ScatterReduction::sum});
     }},
    {"maskedScatter", [](In in) { return maskedScatter(in("a"), in("row") > 1, in("x")); }},
};

TEST_AGAINST_PYTORCH(Indexing, "indexing", kCases, Bound::perTensor)

TEST(Indexing, TheLastOfSeveralUpdatesWinsAndTakesTheGradient) {
  Probe probe;
  const Tensor at = probe.root().constant({4}, Ids{2, 0, 2, 2});
  probe.watch(
      "y",
      scatter(probe.variable("x", {3}, {1, 2, 3}), 0, at, probe.variable("u", {4}, {4, 5, 6, 7})),
      {10, 20, 30});
  probe.run();
  EXPECT_EQ(probe.value("y"), (Values{5, 2, 7}));
  EXPECT_EQ(probe.gradient("x"), (Values{0, 20, 0}));
  EXPECT_EQ(probe.gradient("u"), (Values{0, 10, 0, 30}));
}

TEST(Indexing, AnIndexOutOfRangeIsAnErrorThatNamesItsPosition) {
  Graph g;
  const Tensor x = g.root().full({2, 3, 4}, 1);
  g.output("picked", gather(x, 1, unsqueeze(g.input("from", i32, {2, 2}), -1)));
  g.output("placed", indexScatter(x, -1, g.input("to", i32, {2}), 0));
  g.output("both", indexGet(x, {g.root().iota(2), g.input("inner", i32, {2})}));
  Trainer trainer(compile(g, onTestDevice()));
  const auto errorFor = [&](const Ids& from, const Ids& to, const Ids& inner) {
    return errorOf([&] { trainer.predict({{"from", from}, {"to", to}, {"inner", inner}}); });
  };
  EXPECT_EQ(errorFor({0, 1, 2, 2}, {3, 0}, {2, 0}), "");
  EXPECT_TRUE(mentions(errorFor({0, 1, 3, 2}, {3, 0}, {2, 0}), {__FILE__, "from", "[1,0]"}));
  EXPECT_TRUE(mentions(errorFor({0, 1, 2, 2}, {3, -1}, {2, 0}), {__FILE__, "to", "-1"}));
  // Row 0 has no position 3, though the two axes together have.
  EXPECT_TRUE(mentions(errorFor({0, 1, 2, 2}, {3, 0}, {3, 0}), {__FILE__}));
}

TEST(Indexing, RefusesWhatDoesNotFit) {
  Graph g;
  const Tensor x = g.input("x", f32, {2, 3});
  const Tensor at = g.input("at", i32, {4, 3});
  EXPECT_TRUE(mentions(errorOf([&] { gather(x, 1, at); }), {__FILE__, "cannot match the lines"}));
  EXPECT_TRUE(mentions(errorOf([&] { gather(x, 0, x); }), {"gather needs i32 indices"}));
  EXPECT_TRUE(mentions(errorOf([&] { scatter(x, 0, at, x); }), {"the updates", "[4,3]"}));
  EXPECT_TRUE(mentions(errorOf([&] { topK(x, 4); }), {"topK needs a k from 1 to the 3"}));
}

} // namespace
} // namespace ingot::test
