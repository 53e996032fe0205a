// Hugging Face folders, against the fixtures that transformers wrote and the losses that it gave.

#include "tests/runtime/scratch_files.h"
#include "tests/support/probe.h"

#include <nlohmann/json.hpp>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

const fs::path kFixtures = "fixtures/pretrained";

Json readJson(const fs::path& file) { return Json::parse(std::ifstream(file)); }

class Folders : public testing::Test {
protected:
  /// A copy of a fixture, with fields of its config.json replaced. Null removes one.
  fs::path copyOf(const std::string& fixture, const Json& changes = Json::object()) {
    const fs::path copy = scratch / ("my model " + std::to_string(++copies_));
    fs::copy(kFixtures / fixture, copy);
    Json config = readJson(copy / "config.json");
    for (const auto& [key, value] : changes.items()) {
      config[key] = value;
      if (value.is_null())
        config.erase(key);
    }
    std::ofstream(copy / "config.json") << config.dump(2);
    return copy;
  }

  /// Changes the header of a folder's only file, and leaves the tensors' bytes.
  static void editHeader(const fs::path& folder, const std::function<void(Json&)>& edit) {
    std::ifstream in(folder / "model.safetensors", std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(in), {});
    uint64_t length = 0;
    std::memcpy(&length, bytes.data(), sizeof length);
    Json header = Json::parse(bytes.substr(sizeof length, length));
    edit(header);
    const std::string text = header.dump();
    const uint64_t newLength = text.size();
    std::ofstream out(folder / "model.safetensors", std::ios::binary);
    out.write(reinterpret_cast<const char*>(&newLength), sizeof newLength);
    out << text << bytes.substr(sizeof length + length);
  }

  static void rename(const fs::path& folder, const std::string& from, const std::string& to) {
    editHeader(folder, [&](Json& header) {
      header[to] = header.at(from);
      header.erase(from);
    });
  }

  static std::string refusalOf(const fs::path& folder) {
    return errorOf([&] { checkPretrainedWeights(folder); });
  }

  models::LlamaResult resultOf(Graph& graph, Pretrained model) const {
    model.settings["dropout"] = "0";
    model.settings.erase("dropout_attention");
    model.settings.erase("dropout_embedding");
    const Tensor ids = graph.input("ids", i32, shape);
    if (model.family == "gpt")
      return {models::gpt(graph.root(), ids, model.config<models::GptConfig>()), {}};
    return models::llama(graph.root(), ids, model.config<models::LlamaConfig>());
  }

  Trainer trainerOf(const fs::path& folder, std::optional<LoraOptions> adapters = {}) const {
    Graph graph;
    const auto build = [&] { return resultOf(graph, readPretrained(folder)); };
    const auto [logits, balancingLoss] = adapters ? lora(*adapters, build) : build();
    if (adapters)
      freezeAllButAdapters(graph);
    const Tensor entropy = crossEntropy(logits, graph.input("labels", i32, shape));
    graph.minimize(balancingLoss.defined() ? entropy + balancingLoss : entropy,
                   SGD{.rate = reference.at("rate")});
    Trainer trainer(compile(graph, onTestDevice()), {.threads = 1});
    trainer.loadWeights(folder);
    return trainer;
  }

  /// All its tensors, as an export has them in f32.
  std::string weightsOf(const fs::path& folder) {
    const std::string name = "export " + std::to_string(++copies_);
    exportPretrained(readPretrained(folder), folder, scratch / name);
    return scratch.read(name + "/model.safetensors");
  }

  const Json reference = readJson(kFixtures / "reference.json");
  const Shape shape = {reference.at("batch"), reference.at("seq")};
  const Ids tokens = reference.at("tokens");
  const Batch batch = {{"ids", std::span(tokens).first(tokens.size() - 1)},
                       {"labels", std::span(tokens).subspan(1)}};
  /// Of a loss after a few steps of two layers.
  const double bound = tolerance(f32, {.roundings = 30, .terms = 24});
  ScratchFiles scratch;

private:
  int copies_ = 0;
};

class Import : public Folders, public testing::WithParamInterface<int> {};

TEST_P(Import, TrainsAsTransformersDoes) {
  const Json& expected = reference.at("cases").at(GetParam());
  const fs::path folder = copyOf(expected.at("folder"), expected.at("changes"));
  Trainer trainer = trainerOf(folder);
  for (const double loss : expected.at("losses"))
    EXPECT_TRUE(near({trainer.step(batch).loss}, {loss}, bound)) << expected;

  trainer.save(scratch / "checkpoint");
  const Pretrained model = readPretrained(folder);
  exportPretrained(model, scratch / "checkpoint", scratch / "out");
  EXPECT_EQ(readPretrained(scratch / "out").settings, model.settings);
  const Values trained = allWeights(trainer);
  trainer.step(batch);
  trainer.loadWeights(scratch / "out");
  EXPECT_TRUE(sameBits(allWeights(trainer), trained));
}

TEST_P(Import, DecodesAsTransformersDoes) {
  const Json& expected = reference.at("cases").at(GetParam());
  const fs::path folder = copyOf(expected.at("folder"), expected.at("changes"));
  const int64_t context = 2 * shape.back();
  Graph graph;
  models::ModelChoice{.name = folder}.model().addDecoder(graph,
                                                         {.context = context, .prefill = {}});
  Trainer trainer(compile(graph, onTestDevice()), {.threads = 1});
  trainer.loadWeights(folder);
  const Ids greedy = expected.at("greedy");
  EXPECT_EQ(sample(trainer, std::span(tokens).first(context - greedy.size()),
                   {.tokens = std::ssize(greedy), .temperature = 0}),
            greedy);
}

INSTANTIATE_TEST_SUITE_P(Cases, Import, testing::Range(0, 16));

TEST_F(Folders, OldAndNewSpellingsGiveOneModel) {
  Json scaling = readJson(kFixtures / "llama/config.json").at("rope_parameters");
  const Json base = scaling.at("rope_theta");
  scaling.erase("rope_theta");
  const Json old = {{"rope_parameters", nullptr}, {"rope_scaling", scaling}, {"rope_theta", base}};
  EXPECT_EQ(readPretrained(copyOf("llama", old)).settings,
            readPretrained(kFixtures / "llama").settings);

  const Json idleWindow = {{"layer_types", nullptr},
                           {"use_sliding_window", true},
                           {"sliding_window", 4},
                           {"max_window_layers", 2}};
  EXPECT_EQ(readPretrained(copyOf("qwen2", idleWindow)).settings,
            readPretrained(kFixtures / "qwen2").settings);
  Json lastLayer = idleWindow;
  lastLayer["max_window_layers"] = 1;
  EXPECT_EQ(readPretrained(copyOf("qwen2", lastLayer)).settings.at("window_layers"), "01");

  Json gemma = readJson(kFixtures / "gemma3/config.json").at("text_config");
  gemma.erase("layer_types");
  gemma.erase("rope_parameters");
  gemma.update({{"sliding_window_pattern", 2},
                {"rope_theta", 100},
                {"rope_local_base_freq", 10},
                {"rope_scaling", {{"rope_type", "linear"}, {"factor", 8}}}});
  EXPECT_EQ(readPretrained(copyOf("gemma3", {{"text_config", gemma}})).settings,
            readPretrained(kFixtures / "gemma3").settings);
  EXPECT_EQ(readPretrained(copyOf("gpt2", {{"n_embd", nullptr}, {"hidden_size", 16}})).settings,
            readPretrained(kFixtures / "gpt2").settings);
}

TEST_F(Folders, MistralsWindowIsOffIfNullAndHasItsDefaultIfAbsent) {
  const fs::path folder = copyOf("mistral", {{"sliding_window", nullptr}});
  Pretrained model = readPretrained(folder);
  EXPECT_EQ(model.settings.at("sliding_window"), "4096");
  model.settings["sliding_window"] = "0";
  exportPretrained(model, folder, scratch / "out");
  const Json config = readJson(scratch / "out/config.json");
  EXPECT_TRUE(config.at("sliding_window").is_null());
  EXPECT_EQ(config.at("architectures"), Json{"MistralForCausalLM"});
  EXPECT_EQ(readPretrained(scratch / "out").settings, model.settings);
}

TEST_F(Folders, EachDropoutIsItsOwnUntilOneSettingReplacesAll) {
  const Json rates = {{"resid_pdrop", 0.125}, {"embd_pdrop", 0.25}, {"attn_pdrop", 0.5}};
  auto gpt = readPretrained(copyOf("gpt2", rates)).config<models::GptConfig>();
  EXPECT_EQ(gpt.dropout, 0.125);
  EXPECT_EQ(gpt.dropoutEmbedding, 0.25);
  EXPECT_EQ(gpt.dropoutAttention, 0.5);
  gpt.set("dropout", "0");
  EXPECT_FALSE(gpt.dropoutEmbedding || gpt.dropoutAttention);

  const auto llama =
      readPretrained(copyOf("llama", {{"attention_dropout", 0.5}})).config<models::LlamaConfig>();
  EXPECT_EQ(llama.dropout, 0);
  EXPECT_EQ(llama.dropoutAttention, 0.5);
}

TEST_F(Folders, AFieldThatChangesTheMathematicsIsNeverIgnored) {
  const std::vector<std::array<const char*, 3>> cases = {
      {"gpt2", R"({"model_type": "bert"})", "model_type"},
      {"gpt2", R"({"model_type": null})", "model_type"},
      {"gpt2", R"({"activation_function": "quick_gelu"})", "activation_function"},
      {"gpt2", R"({"add_cross_attention": true})", "add_cross_attention"},
      {"gpt2", R"({"pruned_heads": {"0": [1]}})", "pruned_heads"},
      {"gpt2", R"({"n_layer": "2"})", "n_layer"},
      {"gpt2", R"({"n_head": 0})", "n_head"},
      {"gpt2", R"({"n_embd": 1e30})", "n_embd"},
      {"gpt2", R"({"attn_pdrop": 1})", "attn_pdrop"},
      {"llama", R"({"hidden_act": "quick_gelu"})", "hidden_act"},
      {"llama", R"({"quantization_config": {"bits": 4}})", "quantization_config"},
      {"llama", R"({"auto_map": {"AutoModel": "mine.Model"}})", "auto_map"},
      {"llama", R"({"is_causal": false})", "is_causal"},
      {"llama", R"({"rope_interleaved": true})", "rope_interleaved"},
      {"llama", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
      {"llama", R"({"rope_parameters": {"partial_rotary_factor": 0.5}})", "partial_rotary_factor"},
      {"llama", R"({"rope_scaling": {"type": "proportional"}})", "proportional"},
      {"llama", R"({"rope_scaling": {"rope_type": "llama3", "factor": 2}})", "low_freq_factor"},
      {"llama", R"({"rope_scaling": "linear"})", "rope_scaling"},
      {"llama", R"({"pad_token_id": 270})", "pad_token_id"},
      {"llama", R"({"tie_word_embeddings": "no"})", "tie_word_embeddings"},
      {"qwen2", R"({"rope_scaling": {"type": "yarn", "factor": 2, "mscale": "2"}})", "mscale"},
      {"mistral", R"({"layer_types": ["full_attention", "chunked_attention"]})", "layer_types"},
      {"mistral", R"({"layer_types": ["full_attention"]})", "layer_types"},
      {"mistral", R"({"sliding_window": 0})", "sliding_window"},
      {"qwen2", R"({"layer_types": ["full_attention", "sliding_attention"]})", "layer_types"},
      {"qwen2", R"({"use_sliding_window": 1})", "use_sliding_window"},
      {"gemma2", R"({"use_bidirectional_attention": true})", "use_bidirectional_attention"},
      {"gemma2", R"({"final_logit_softcapping": -1})", "final_logit_softcapping"},
      {"gemma3", R"({"text_config": {"sliding_window_pattern": 0}})", "sliding_window_pattern"},
      {"gemma3", R"({"text_config": {"rope_parameters": {"sliding_attention":
                       {"rope_type": "yarn", "factor": 2}}}})",
       "sliding_attention"},
      {"phi3", R"({"rope_scaling": {"type": "linear", "factor": 2}})", "linear"},
      {"phi3", R"({"rope_scaling": {"type": "su", "short_factor": [1]}})", "long_factor"},
      {"mixtral", R"({"num_local_experts": 100000})", "num_local_experts"},
      {"qwen3_moe", R"({"mlp_only_layers": 1})", "mlp_only_layers"},
      {"qwen3_moe", R"({"decoder_sparse_step": 0})", "decoder_sparse_step"},
  };
  for (const auto& [fixture, changes, name] : cases) {
    const fs::path folder = copyOf(fixture, Json::parse(changes));
    EXPECT_TRUE(mentions(errorOf([&] { readPretrained(folder); }), {"config.json", name}));
  }
}

TEST_F(Folders, AConfigIsReadAsPeopleSaveIt) {
  const Pretrained clean = readPretrained(kFixtures / "llama");
  std::string windows;
  for (const char c : clean.files.at("config.json"))
    windows += c == '\n' ? "\r\n\r\n" : std::string(1, c);
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char c : windows) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  for (const std::string& text : {windows, "\xef\xbb\xbf" + windows, little, big}) {
    scratch.write("config.json", text);
    EXPECT_EQ(readPretrained(scratch.path()).settings, clean.settings);
  }

  const auto refusal = [&](std::string_view text) {
    scratch.write("config.json", text);
    return errorOf([&] { readPretrained(scratch.path()); });
  };
  EXPECT_TRUE(mentions(refusal("{\r\n\"n_layer\": 2,\r\n}"), {"config.json", "line 3"}));
  EXPECT_TRUE(mentions(refusal("{\n\"name\": \"caf\xe9\"\n}"), {"config.json", "2", "UTF-8"}));
  EXPECT_TRUE(mentions(refusal(""), {"config.json", "line 1"}));
  EXPECT_TRUE(mentions(refusal("[]"), {"config.json", "not a JSON object"}));
}

TEST_F(Folders, TensorsThatDoNotFitTheConfigAreNamed) {
  EXPECT_TRUE(mentions(refusalOf(copyOf("gpt2", {{"n_layer", 4096}})),
                       {"'transformer.h.2.ln_1.weight' is missing"}));
  EXPECT_TRUE(mentions(refusalOf(copyOf("gpt2", {{"n_layer", 1}})), {"no tensor", "h.1."}));
  EXPECT_TRUE(mentions(refusalOf(copyOf("llama", {{"mlp_bias", false}})), {"down_proj.bias"}));
  EXPECT_TRUE(mentions(refusalOf(copyOf("llama", {{"num_key_value_heads", 4}})),
                       {"layers.0.self_attn.k_proj.weight", "[16,16]", "[32,16]"}));
  EXPECT_TRUE(mentions(refusalOf(copyOf("mixtral", {{"intermediate_size", 4}})),
                       {"experts.gate_up_proj", "[3,16,16]", "[3,8,16]"}));
  EXPECT_TRUE(mentions(refusalOf(copyOf("qwen3_moe", {{"mlp_only_layers", nullptr}})),
                       {"'model.layers.0.mlp.gate.weight' is missing"}));
  const fs::path integers = copyOf("qwen2");
  editHeader(integers, [](Json& header) { header["model.norm.weight"]["dtype"] = "I16"; });
  EXPECT_TRUE(mentions(refusalOf(integers), {"'model.norm.weight' is I16"}));
}

TEST_F(Folders, ATyingFlagThatContradictsTheFileIsRefused) {
  EXPECT_TRUE(mentions(refusalOf(copyOf("qwen2", {{"tie_word_embeddings", false}})),
                       {"'lm_head.weight' is missing", "tie_word_embeddings"}));
  EXPECT_TRUE(mentions(refusalOf(copyOf("llama", {{"tie_word_embeddings", true}})),
                       {"'lm_head.weight' differs", "tie_word_embeddings"}));
}

TEST_F(Folders, ATiedTableMayHaveEitherNameOrBoth) {
  const std::string expected = weightsOf(kFixtures / "qwen2");
  const fs::path onlyHead = copyOf("qwen2");
  rename(onlyHead, "model.embed_tokens.weight", "lm_head.weight");
  EXPECT_TRUE(weightsOf(onlyHead) == expected);

  const fs::path both = copyOf("qwen2");
  fs::rename(both / "model.safetensors", both / "body");
  fs::copy(onlyHead / "model.safetensors", both / "head");
  Json index = {{"weight_map", {{"model.embed_tokens.weight", "body"}}}};
  editHeader(onlyHead, [&](Json& header) {
    header.erase("__metadata__");
    for (const auto& entry : header.items())
      index["weight_map"][entry.key()] = "head";
  });
  std::ofstream(both / "model.safetensors.index.json") << index;
  EXPECT_TRUE(weightsOf(both) == expected);
}

TEST_F(Folders, AnIndexStaysInItsFolder) {
  const fs::path folder = copyOf("llama");
  const fs::path file = folder / "model.safetensors.index.json";
  Json index = readJson(file);
  const std::string shard = index["weight_map"]["lm_head.weight"];
  fs::copy(folder / shard, scratch / shard);
  const auto refusalWith = [&](const std::string& name) {
    index["weight_map"]["lm_head.weight"] = name;
    std::ofstream(file) << index;
    return refusalOf(folder);
  };
  EXPECT_TRUE(mentions(refusalWith("../" + shard), {"lm_head.weight", "outside the folder"}));
  EXPECT_TRUE(mentions(refusalWith(scratch / shard), {"lm_head.weight", "outside the folder"}));
  EXPECT_TRUE(mentions(refusalWith("absent.safetensors"), {"absent.safetensors", "No such file"}));
  // A download cache links to its files.
  fs::create_symlink(scratch / shard, folder / "link");
  EXPECT_EQ(refusalWith("link"), "");
}

TEST_F(Folders, WeightsInAnotherFormAreRefusedWithTheWayOut) {
  const fs::path folder = copyOf("gpt2");
  fs::resize_file(folder / "model.safetensors", fs::file_size(folder / "model.safetensors") - 1);
  EXPECT_TRUE(mentions(refusalOf(folder), {"model.safetensors", "cut short"}));
  std::ofstream(folder / "model.safetensors") << "version https://git-lfs.github.com/spec/v1\n";
  EXPECT_TRUE(mentions(refusalOf(folder), {"git lfs pull"}));
  fs::rename(folder / "model.safetensors", folder / "pytorch_model.bin");
  EXPECT_TRUE(mentions(refusalOf(folder), {"pickle", "pytorch_model.bin", "save_pretrained"}));
  fs::remove(folder / "pytorch_model.bin");
  EXPECT_TRUE(mentions(refusalOf(folder), {"no weights"}));
  std::ofstream(folder / "adapter_config.json") << "{}";
  EXPECT_TRUE(mentions(refusalOf(folder), {"PEFT"}));
}

TEST_F(Folders, ARefusedLoadChangesNothing) {
  Trainer trainer = trainerOf(kFixtures / "qwen2");
  const Values before = allWeights(trainer);
  EXPECT_TRUE(mentions(errorOf([&] { trainer.loadWeights(kFixtures / "llama"); }),
                       {"does not fit", "block/0/attn/out/weight", "[16,32]", "[16,16]"}));
  EXPECT_TRUE(sameBits(allWeights(trainer), before));
}

TEST_F(Folders, AnExportInSixteenBitsKeepsSuchWeightsExactly) {
  for (const auto& [name, dtype] : {std::pair("llama", bf16), std::pair("qwen2", f16)}) {
    exportPretrained(readPretrained(kFixtures / name), kFixtures / name, scratch / name / "",
                     {.dtype = dtype});
    const std::string wide = weightsOf(scratch / name);
    EXPECT_TRUE(wide == weightsOf(kFixtures / name));
    EXPECT_LT(fs::file_size(scratch / name / "model.safetensors"), wide.size() * 2 / 3);
  }
}

TEST_F(Folders, AnExportThatFailsLeavesNothingAndReplacesNothing) {
  const fs::path folder = copyOf("qwen2");
  Pretrained model = readPretrained(folder);
  const auto refusal = [&](const fs::path& weights, const fs::path& target) {
    return errorOf([&] { exportPretrained(model, weights, target, {.dtype = f16}); });
  };
  EXPECT_TRUE(mentions(refusal(folder, folder), {"in use"}));
  EXPECT_TRUE(mentions(refusal(kFixtures / "llama", scratch / "out"), {"block/0/attn/qkv/weight"}));

  Trainer trainer = trainerOf(folder);
  trainer.set("norm/gain", Values(16, 1e5));
  trainer.save(scratch / "huge");
  EXPECT_TRUE(mentions(refusal(scratch / "huge", scratch / "out"), {"norm/gain", "too large"}));
  model.settings["experts"] = "4";
  EXPECT_TRUE(mentions(refusal(folder, scratch / "out"), {"experts"}));
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 2);
}

TEST_F(Folders, AdaptersStartAsTheModelAndMergeIntoIt) {
  for (const std::string name : {"gpt2", "llama"}) {
    Trainer plain = trainerOf(kFixtures / name);
    Trainer adapted = trainerOf(kFixtures / name, LoraOptions{.rank = 2, .alpha = 6});
    const float before = plain.evaluate(batch).loss;
    EXPECT_TRUE(near({adapted.step(batch).loss}, {before}, bound));
    adapted.step(batch);
    const float after = adapted.evaluate(batch).loss;
    EXPECT_LT(after, before - 0.05);
    for (const TensorInfo& parameter : plain.program().parameters())
      EXPECT_TRUE(sameBits(adapted.get(parameter.name), plain.get(parameter.name)));

    adapted.save(scratch / "run");
    const Pretrained model = readPretrained(kFixtures / name);
    EXPECT_TRUE(mentions(errorOf([&] { exportPretrained(model, scratch / "run", scratch / name); }),
                         {"alpha"}));
    exportPretrained(model, scratch / "run", scratch / name, {.loraAlpha = 6});
    plain.loadWeights(scratch / name);
    EXPECT_TRUE(near({plain.evaluate(batch).loss}, {after}, bound));
  }
}

TEST(Lora, FrozenWeightsCostNoGradientNoOptimizerStateAndNoProduct) {
  constexpr int64_t kRows = 8;
  constexpr int64_t kWidth = 1024;
  constexpr int64_t kRank = 4;
  Graph graph;
  const Tensor x = graph.input("x", f32, {kRows, kWidth});
  const Tensor y = lora({.rank = kRank}, [&] { return nn::mlp(graph.root(), x, kWidth); });
  freezeAllButAdapters(graph);
  graph.minimize(mean(square(y)), AdamW{});
  const Plan plan = compile(graph, onTestDevice()).plan({.threads = 1});

  constexpr uint64_t kWeightBytes = kWidth * kWidth * sizeof(float);
  constexpr uint64_t kAdapterBytes = 4 * kRank * kWidth * sizeof(float);
  constexpr uint64_t kScalarBytes = 1_KiB;
  EXPECT_EQ(plan.parts.gradients, kAdapterBytes);
  EXPECT_NEAR(plan.parts.optimizer, 2 * kAdapterBytes, kScalarBytes);
  EXPECT_LT(plan.parts.saved + plan.parts.temporaries, kWeightBytes / 8);
  // Two products forward, and one back through `down`. A weight's gradient would be a fourth.
  constexpr double kProduct = 2 * kRows * kWidth * kWidth;
  EXPECT_NEAR(plan.flops / kProduct, 3, 0.1);
}

TEST(Lora, EndsWithItsRegionAndRefusesNonsense) {
  Graph graph;
  const Tensor x = graph.input("x", f32, {2, 4});
  nn::linear(graph.root() / "before", x, 4);
  EXPECT_TRUE(mentions(errorOf([&] { freezeAllButAdapters(graph); }), {"no adapter"}));
  EXPECT_TRUE(mentions(errorOf([&] { lora({.rank = 0}, [] {}); }), {"lora needs a rank"}));
  lora({}, [&] { nn::linear(graph.root() / "inside", x, 4); });
  nn::linear(graph.root() / "after", x, 4);
  EXPECT_EQ(graph.parameterPaths("*/lora_a"), std::vector<std::string>{"inside/lora_a"});
}

} // namespace
} // namespace ingot::test
