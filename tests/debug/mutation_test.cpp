// Misspells, removes and mistypes every attribute of real dumps. Each mutant must be refused at its
// line. The attributes are found in the text, so a new one is covered once some plan here makes it.

#include "frontend/driver/compile_module.h"
#include "tests/support/expectations.h"
#include "tests/support/scratch_folder.h"

#include <ingot/compiler.h>
#include <ingot/ingot.h>
#include <llvm/Support/MemoryBuffer.h>

#include <set>

namespace ingot::test {
namespace {

using llvm::StringRef;
using Names = std::set<std::string>;

/// Without one of these, the IR is another valid program or plan.
const Names kOptional = {
    // The user's choices in the model.
    "fp32", "ingot.fp32", "ingot.recompute", "ingot.experts", "ingot.split", "ingot.unsharded",
    "ingot.routed", "filled", "ingot.fp8", "ingot.quantized", "ingot.own_attention",
    "ingot.library_heads", "ingot.trained", "ingot.requirement",
    // A mesh axis that has one rank unless it is named.
    "context_ranks",
    // The row at which a loop starts.
    "first",
    // What guides the precision pass and the plan.
    "ingot.backward", "ingot.rerun", "ingot.late_base", "ingot.keeps_copy", "ingot.regathered",
    "ingot.unbatched", "ingot.unoverlapped", "ingot.prefetched", "ingot.deferred", "ingot.until",
    "ingot.keeps_mask", "ingot.own_rows", "ingot.nf4", "ingot.nf4_shape", "ingot.segments",
    "ingot.node_ranks", "ingot.home", "ingot.holders"};

/// The fields whose strings are the user's own names, which have no wrong spelling.
const Names kFreeText = {"ingot.name", "ingot.requirement", "name", "input"};

struct Token {
  StringRef text;
  /// Its own line, and the line and the name of the op that it belongs to.
  int line = 0;
  int opLine = 0;
  StringRef op;
  /// The innermost bracket around it, or 0.
  char bracket = 0;
};

bool isWordPart(char c) { return llvm::isAlnum(c) || StringRef("_.$#%@^").contains(c); }
bool isWord(StringRef token) { return llvm::isAlpha(token[0]) || token.starts_with("#ingot"); }

/// A shape, a constant's elements and a source location are single tokens.
size_t lengthOfToken(StringRef text) {
  if (text.starts_with("//"))
    return text.find('\n');
  if (text.starts_with("tensor<") || text.starts_with("dense<"))
    return text.find('>') + 1;
  if (text.starts_with("->"))
    return 2;
  if (text.starts_with("\"") || text.starts_with("@\""))
    return text.find('"', text.find('"') + 1) + 1;
  if (text.starts_with("loc(")) {
    size_t end = text.find(')') + 1;
    while (text.take_front(end).count('(') > text.take_front(end).count(')'))
      end = text.find(')', end) + 1;
    return end;
  }
  return std::max<size_t>(text.take_while(isWordPart).size(), 1);
}

std::vector<Token> tokensOf(StringRef text) {
  std::vector<Token> tokens;
  std::string brackets;
  for (Token next = {.line = 1}; !text.empty(); text = text.drop_front(next.text.size())) {
    next.text = text.take_front(lengthOfToken(text));
    next.line += next.text == "\n" ? 1 : 0;
    const bool opensRegion = text.starts_with("{\n") && tokens.back().text != "attributes";
    if (llvm::isSpace(text[0]) || text.starts_with("//") || opensRegion)
      continue;
    if (!brackets.empty() && StringRef(")]}>").contains(next.text))
      brackets.pop_back();
    next.bracket = brackets.empty() ? '\0' : brackets.back();
    if (StringRef("([{<").contains(next.text))
      brackets += next.text;
    if (!next.bracket && (next.text == "module" || (isWord(next.text) && next.text.contains('.') &&
                                                    !next.text.contains('(')))) {
      next.op = next.text;
      next.opLine = next.line;
    }
    tokens.push_back(next);
  }
  return tokens;
}

class Mutation : public testing::Test {
protected:
  /// The dump of each stage. A pass that fails at the end spares the kernels.
  void mutateDumps(const Graph& graph, CompileOptions options) {
    const ScratchFolder folder;
    options.dumpIr = folder.path();
    const auto dumps = [&] {
      std::set<std::filesystem::path> files;
      for (const auto& entry : std::filesystem::directory_iterator(folder.path()))
        if (entry.path().extension() == ".mlir")
          files.insert(entry.path());
      return files;
    };
    // The search for a plan runs it too, on clones that are not dumped.
    const CustomPass stop = {"stop", "memory-plan", [&](mlir::ModuleOp) {
                               if (dumps().rbegin()->string().ends_with("memory-plan.mlir"))
                                 throw std::runtime_error("done");
                             }};
    ASSERT_TRUE(mentions(errorOf([&] { compile(graph, options, {stop}); }), {"threw: done"}));
    for (const std::filesystem::path& dump : dumps()) {
      SCOPED_TRACE(dump.filename());
      mutate((*llvm::MemoryBuffer::getFile(dump.native()))->getBuffer());
    }
  }

  /// The attributes that were found, and those that could be removed.
  Names found, removed;
  int refusals = 0;

private:
  void mutate(StringRef dump) {
    dump_ = dump;
    isDumpChecked_ = false;
    const std::vector<Token> tokens = tokensOf(dump);
    for (size_t i = 1; i + 2 < tokens.size(); ++i) {
      const Token& token = tokens[i];
      const StringRef before = tokens[i - 1].text;
      const bool isValue = before == "=" && token.bracket;
      const bool isReference = isValue && !token.text.ltrim('@').empty() &&
                               StringRef("\"@").contains(token.text[0]) &&
                               !kFreeText.contains(tokens[i - 2].text.str());
      const bool isName = isWord(token.text) && token.text.find_first_of("<(") == StringRef::npos;
      // A state counts as an op of its own for each role. Of the other ops, one stands for all.
      if (before == "ingot.state")
        role_ = token.text;
      const bool isOwn = llvm::is_contained({"module", "func.func"}, token.op) ||
                         !token.text.starts_with("ingot.");
      const StringRef holder = token.op == "ingot.state" ? role_ : isOwn ? token.op : "op";
      const std::string site =
          fmt::format("{} {} {}", holder.str(), isValue ? tokens[i - 2].text.str() : "",
                      isName ? token.text.str() : "");
      const bool isEntry = isName && (token.bracket == '{' || token.bracket == '<') &&
                           StringRef("{<,").contains(before) &&
                           (token.bracket == '{' || tokens[i + 1].text == "=");
      if ((!isName && !isReference) || !sites_.insert(site + (isEntry ? "=" : "")).second)
        continue;
      const StringRef last = token.text.rtrim('"').take_back();
      expectRefused(token, last, last.str() + "q");
      if (isEntry)
        mutateEntry(tokens, i);
    }
  }

  /// `name` or `name = value`, in a dictionary or among an attribute's fields.
  void mutateEntry(const std::vector<Token>& tokens, size_t first) {
    const Token& name = tokens[first];
    size_t end = first + 1;
    for (int depth = 0; depth > 0 || !StringRef(",}>").contains(tokens[end].text); ++end)
      depth += int{StringRef("([{<").contains(tokens[end].text)} -
               int{StringRef(")]}>").contains(tokens[end].text)};
    const auto span = [](const char* from, const char* to) { return StringRef(from, to - from); };
    const char* const stop = tokens[end].text.begin();
    const bool isNumber = end > first + 2 && llvm::isDigit(tokens[first + 2].text[0]);
    for (const char* value : isNumber ? std::vector{"\"7\"", "true"} : std::vector{"7"})
      expectRefused(name, span(name.text.end(), stop), std::string(" = ") + value);

    found.insert(name.text.str());
    const StringRef entry = tokens[end].text == "," ? span(name.text.begin(), stop + 1)
                            : tokens[first - 1].text == ","
                                ? span(tokens[first - 1].text.begin(), stop)
                                : span(name.text.begin(), stop);
    if (kOptional.contains(name.text.str()) && errorWith(entry, "").empty())
      removed.insert(name.text.str());
    else
      expectRefused(name, entry, "");
  }

  std::string errorWith(StringRef part, const std::string& replacement) const {
    const std::string mutant =
        dump_.str().replace(part.begin() - dump_.begin(), part.size(), replacement);
    try {
      const detail::ParsedModule parsed(mutant, "dump");
      return {};
    } catch (const InputError& error) {
      return error.what();
    }
  }

  void expectRefused(const Token& token, StringRef part, const std::string& replacement) {
    if (!std::exchange(isDumpChecked_, true))
      ASSERT_EQ(errorWith(dump_.take_front(0), ""), "");
    const std::string error = errorWith(part, replacement);
    const auto names = [&](int line) {
      return StringRef(error).contains(fmt::format("dump:{}:", line));
    };
    EXPECT_TRUE(names(token.line) || names(token.opLine))
        << "'" << part.take_front(80).str() << "' to '" << replacement << "' at "
        << token.text.str() << " of " << token.op.str() << " in line " << token.line << ": "
        << error;
    ++refusals;
  }

  StringRef dump_;
  bool isDumpChecked_ = false;
  std::string role_;
  Names sites_;
};

/// A tied embedding, a frozen weight, a user's state, an input's gradient and both kinds of region.
Graph languageModel() {
  Graph g;
  const Tensor table = g.root().parameter("table", {4096, 16}, init::ones());
  const Tensor scale = g.root().parameter("frozen", {16, 16}, init::normal(1));
  g.freeze("frozen");
  const Tensor x = take(table, g.input("ids", i32, {4})) + g.input("noise", f32, {4, 16});
  const Tensor y = recompute([&] { return tanh(matmul(x, scale)); });
  const Tensor gain = fp32([&] { return exp(g.root().parameter("gain", {16}, init::ones())); });
  const Tensor h = tanh(nn::linear(g.root() / "up", y * gain, 16, {.bias = false}));
  g.output("h", h);
  g.minimize(crossEntropy(matmul(h, transpose(table, 0, 1)), g.input("labels", i32, {4})),
             SGD{.momentum = 0.9}, {.outputs = {"h"}, .inputGradients = {"noise"}})
      .assign(g.root().state("seen", g.root().full({}, 0)), sum(h));
  return g;
}

/// The ops with attributes of their own, a split weight and experts.
Graph shardedModel() {
  Graph g;
  const Tensor x = nn::conv(g.root() / "conv", g.input("x", f32, {1, 4, 2}), 4);
  keepUnsharded(g.root() / "conv");
  const Tensor w = parallelize(g.root().parameter("w", {4, 4}, init::ones()), {.axis = 1});
  const Tensor heads = reshape(matmul(x, w), {1, -1, 2, 2});
  const Tensor mixed = attention(g.root() / "attn", heads, heads, heads, {.dropout = 0.5});
  const StackedExperts experts =
      stackExperts(g.root() / "experts", 2, {1, 2}, [](const Scope& s, const Tensor& own) {
        return nn::linear(s, own, 2, {.bias = false});
      });
  const Tensor to = g.input("to", i32, {3, 1});
  const Tensor routed =
      experts.routed(g.input("rows", f32, {3, 2}), checked(to, to < 2, "two experts"));
  g.minimize(sum(mixed) + sum(experts(g.input("tokens", f32, {2, 1, 2}))) + sum(routed), SGD{});
  return g;
}

/// Its weights and its activations both count, so a budget must trade each for time.
Graph deepModel() {
  Graph g;
  Tensor x = g.input("x", f32, {256, 256});
  for (int layer = 0; layer < 4; ++layer)
    x = tanh(nn::linear(g.root() / layer, x, 256, {.bias = false}));
  g.minimize(sum(x), SGD{});
  return g;
}

Graph sequenceModel() {
  Graph g;
  const Tensor x = nn::selfAttention(g.root(), g.input("x", f32, {1, 2, 4}), {.heads = 2});
  g.minimize(crossEntropy(x, g.input("labels", i32, {1, 2})), SGD{});
  return g;
}

Graph loopModel() {
  Graph g;
  const auto step = [](const Tensor& h, const Tensor& x) { return std::pair(tanh(h * x), h); };
  const Tensor first = g.root().parameter("first", {2}, init::ones());
  g.minimize(sum(scan(first, g.input("x", f32, {4, 2}), step).second), SGD{});
  return g;
}

uint64_t smallestBudget(const Graph& graph, CompileOptions options) {
  options.memoryBudget = 1;
  const std::string error = errorOf([&] { compile(graph, options); });
  return std::stoull(StringRef(error).split("can be met is ").second.str());
}

TEST_F(Mutation, EveryMisspeltMissingOrMistypedAttributeIsRefusedAtItsLine) {
  const Graph model = languageModel();
  mutateDumps(model, {.precision = f16});
  mutateDumps(deepModel(), {.precision = fp8});
  mutateDumps(deepModel(), {.forwardOnly = true});
  Graph frozen = deepModel();
  frozen.freeze("1");
  mutateDumps(frozen, {.frozen = Frozen::nf4});
  mutateDumps(sequenceModel(), {.sharding = {.ranks = 2, .contextParallel = 2}});
  mutateDumps(loopModel(), {.recompute = Recompute::full});
  for (const bool cudnn : {true, false})
    mutateDumps(deepModel(), {.device = DeviceKind::cuda, .arch = "sm_90", .cudnn = cudnn});
  CompileOptions gpu = {.precision = bf16, .device = DeviceKind::cuda, .arch = "sm_80"};
  mutateDumps(shardedModel(), gpu);
  gpu.sharding = {.ranks = 2, .zero = 3};
  gpu.memoryBudget = smallestBudget(model, gpu);
  mutateDumps(model, gpu);
  CompileOptions tight = {.threads = 1};
  tight.memoryBudget = smallestBudget(model, tight);
  mutateDumps(model, tight);
  tight.sharding = {.ranks = 4, .zero = 3, .bucketBytes = 0};
  tight.memoryBudget = smallestBudget(deepModel(), tight);
  mutateDumps(deepModel(), tight);
  mutateDumps(deepModel(), {.sharding = {.ranks = 2, .pipelineParallel = 2, .ranksPerNode = 1}});
  mutateDumps(shardedModel(),
              {.sharding = {.ranks = 4, .zero = 1, .tensorParallel = 2, .expertParallel = 2},
               .recompute = Recompute::full});

  for (const ir::KeyRules* key : ir::kAllKeys)
    EXPECT_TRUE(found.contains(key->str())) << "no plan here makes " << key->str();
  EXPECT_EQ(removed, kOptional);
  EXPECT_GT(refusals, 500);
}

} // namespace
} // namespace ingot::test
