// Files, folders and what can go wrong with them. end_to_end/resume_test.cpp has real models.
#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"
#include "tests/runtime/toy_program.h"
#include "training/checkpoint/manifest.h"
#include "training/checkpoint/safetensors.h"

#include <fmt/core.h>
#include <ingot/c_api.h>
#include <ingot/runtime.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <numeric>
#include <set>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

std::string safetensors(std::string_view header, std::string_view data = {}) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length)
      .append(header)
      .append(data);
}

std::set<std::string> namesIn(const fs::path& folder) {
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    names.insert(entry.path().filename());
  return names;
}

/// Files cannot grow past `bytes`, as on a disk that fills up.
class FullDisk {
public:
  explicit FullDisk(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit = {bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

private:
  void (*handler_)(int);
  rlimit before_ = {};
};

class Checkpoints : public testing::Test {
protected:
  Trainer fresh() const { return Trainer(program, {.seed = 9, .threads = 1}); }

  /// Trains up to `steps` with a checkpoint after each.
  void run(int64_t steps, int keep = 3) {
    CheckpointFolder checkpoints(folder / "run", {.keep = keep});
    train(trainer, data, {.steps = steps, .checkpoints = &checkpoints, .saveEvery = 1});
  }

  void flipBit(const std::string& name, size_t position) const {
    std::string bytes = folder.read(name);
    bytes.at(position) ^= static_cast<char>(1U << (position % 8));
    folder.write(name, bytes);
  }

  /// Changes the manifest of "saved", and gives it a checksum to match.
  void forge(std::string_view from, std::string_view to) const {
    trainer.save(folder / "saved");
    std::string text = folder.read("saved/manifest.json");
    text.replace(text.find(from), from.size(), to);
    folder.write("saved/manifest.json", checkpoint::sealed('{' + text.substr(text.find('\n'))));
  }

  const ScratchFiles folder;
  const Program program = pack(toyTraining());
  const RandomTokens data{program, 256};
  Trainer trainer{program, {.seed = 3, .threads = 1}};
};

TEST_F(Checkpoints, HoldAllThatTheTrainerKnows) {
  trainer.setHyperparameter("beta1", 0.3);
  trainer.set("average", Values{1, 2, 3});
  train(trainer, data, {.steps = 2, .microBatches = 3});
  trainer.save(folder / "a/b/", {.metadata = {{"note", "é\n"}}, .data = &data});
  EXPECT_THAT(namesIn(folder / "a"), ElementsAre("b"));

  const CheckpointInfo info = verifyCheckpoint(folder / "a/b");
  EXPECT_EQ(std::tuple(info.step, info.seed, info.microBatches, info.dataPosition),
            std::tuple(2, 3, 3, 6));
  EXPECT_EQ(info.metadata.at("note"), "é\n");
  EXPECT_EQ(info.steps.at(0).updates, 2);
  EXPECT_EQ(info.parameters.at(1).name, "weights");
  EXPECT_EQ(info.states.at(0).dtype, bf16);
  EXPECT_EQ(info.bytes, fs::file_size(folder / "a/b/weights.safetensors"));

  Trainer other = fresh();
  other.load(folder / "a/b", {.data = &data});
  EXPECT_EQ(other.seed(), 3);
  EXPECT_EQ(other.hyperparameter("beta1"), 0.3F);
  EXPECT_THAT(other.get("average"), ElementsAre(1, 2, 3));
  for (Trainer* each : {&trainer, &other})
    train(*each, data, {.steps = 4, .microBatches = 3});
  EXPECT_TRUE(sameBits(other.get("weights"), trainer.get("weights")));
  EXPECT_EQ(other.output("stream"), trainer.output("stream"));
}

TEST_F(Checkpoints, AStreakOfSkipsGoesOn) {
  trainer.set("weights", Values(256, NAN));
  EXPECT_THAT(errorOf<DivergenceError>([&] { train(trainer, data, {.steps = 2}); }),
              HasSubstr("2 of 2 steps were skipped"));
  trainer.save(folder / "saved");
  Trainer other(program, {.maxSkips = 3});
  other.load(folder / "saved");
  EXPECT_THAT(errorOf<DivergenceError>([&] { train(other, data, {.steps = 3}); }),
              HasSubstr("3 steps in a row"));
}

TEST_F(Checkpoints, ALoopOfYourOwnKeepsTheLastThatAnUpdateVouchesFor) {
  CheckpointFolder checkpoints(folder / "run", {.keep = 1});
  for (int64_t step = 1; step <= 2; ++step) {
    train(trainer, data, {.steps = step});
    checkpoints.save(trainer);
  }
  train(trainer, data, {.steps = 3});
  trainer.set("weights", Values(256, NAN));
  for (int step = 3; step <= 5; ++step) {
    checkpoints.save(trainer);
    EXPECT_TRUE(trainer.step((*data.begin())).skipped);
  }
  EXPECT_THAT(namesIn(folder / "run"),
              ElementsAre(".kept.json", ".lock", "step-00000002", "step-00000005"));
  EXPECT_EQ(keptCheckpoints(folder / "run").lastSound, folder / "run/step-00000002");
}

TEST_F(Checkpoints, ACallbackThatThrowsEndsTheRunAfterASave) {
  CheckpointFolder checkpoints(folder / "run");
  const auto onStep = [](const StepReport& report) {
    if (report.step == 3)
      throw std::logic_error("mine");
  };
  EXPECT_THROW(train(trainer, data, {.steps = 9, .onStep = onStep, .checkpoints = &checkpoints}),
               std::logic_error);
  EXPECT_EQ(checkpoints.newest()->step, 3);
}

TEST_F(Checkpoints, ThePositionInTheDataIsExactWhateverTheMicroBatches) {
  struct : Data {
    int64_t size() const override { return 100; }
    int64_t read(int64_t index, BatchBuffer& buffer) const override {
      indices.push_back(index);
      buffer.clear();
      std::ranges::fill(buffer.add<int32_t>("ids", 6), 0);
      return 6;
    }
    mutable std::vector<int64_t> indices;
  } recording;
  for (const int microBatches : {3, 2, 5}) {
    Trainer next = fresh();
    if (fs::exists(folder / "saved"))
      next.load(folder / "saved");
    train(next, recording, {.steps = next.stepsRun() + 2, .microBatches = microBatches});
    next.save(folder / "saved");
  }
  std::vector<int64_t> expected(20);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(recording.indices, expected);
  EXPECT_EQ(trainer.save(folder / "own", {.dataPosition = 77}).dataPosition, 77);
}

TEST_F(Checkpoints, OtherDataIsNoticed) {
  std::string text(5000, 'a');
  std::ranges::generate(text, [at = 0]() mutable { return 'a' + (at++ % 23); });
  const TextData original(folder.write("text", text), program);
  trainer.save(folder / "saved", {.data = &original});
  const TextData moved({folder.write("1", text.substr(0, 9)), folder.write("2", text.substr(9))},
                       program);
  trainer.load(folder / "saved", {.data = &moved});

  const TextData reseeded(folder / "text", program, {.seed = 1});
  ++text[4321];
  const TextData edited(folder.write("edited", text), program);
  for (const Data* other : std::initializer_list<const Data*>{&edited, &reseeded, &data})
    EXPECT_REFUSED("saved with other data", trainer.load(folder / "saved", {.data = other}));

  std::vector<int32_t> ids(3000);
  const MemoryData samples({{"ids", ids}}, program, {.shuffle = false});
  const uint64_t before = samples.fingerprint();
  ids[777] = 1;
  EXPECT_NE(samples.fingerprint(), before);
}

TEST_F(Checkpoints, AFlippedBitAnywhereIsFoundAndChangesNothing) {
  trainer.save(folder / "saved");
  Trainer other = fresh();
  const auto load = [&] { other.load(folder / "saved"); };
  for (const std::string name : {"saved/manifest.json", "saved/weights.safetensors"}) {
    const std::string whole = folder.read(name);
    for (size_t position = 0; position < whole.size(); position += position < 40 ? 1 : 7) {
      flipBit(name, position);
      ASSERT_THAT(errorOf<DamageError>(load), HasSubstr("is damaged")) << name << position;
      folder.write(name, whole);
    }
    for (const size_t size : {size_t{0}, size_t{5}, whole.size() / 2, whole.size() - 1}) {
      folder.write(name, whole.substr(0, size));
      EXPECT_THAT(errorOf<DamageError>(load), HasSubstr(name.substr(6)));
      EXPECT_THROW(verifyCheckpoint(folder / "saved"), DamageError);
    }
    fs::remove(folder / name);
    EXPECT_THAT(errorOf<DamageError>(load), HasSubstr("is missing"));
    folder.write(name, whole);
  }
  EXPECT_EQ(other.seed(), 9);
  EXPECT_EQ(other.get("weights"), fresh().get("weights"));
}

TEST_F(Checkpoints, AManifestWithAGoodChecksumIsStillChecked) {
  const auto refusal = [&](std::string_view from, std::string_view to) {
    forge(from, to);
    return errorOf([&] { trainer.load(folder / "saved"); });
  };
  for (const char* name : {"../weights.safetensors", "/weights", "..", "", "a\\u0000b"})
    EXPECT_THAT(refusal("weights.safetensors", name), HasSubstr("the checkpoint's own folder"));
  EXPECT_THAT(refusal(R"("step": 0)", R"("step": -1)"), HasSubstr("not a whole number"));
  EXPECT_THAT(refusal(R"("seed")", R"("sown")"), HasSubstr("'seed'"));
  EXPECT_THAT(refusal("      256", "4611686018427387904"), HasSubstr("do not fit the shape"));
  EXPECT_THAT(refusal(R"("frozen")", R"("weights")"), HasSubstr("listed twice"));
  EXPECT_THAT(refusal(R"("version": 1)", R"("version": 3)"), HasSubstr("use a later release"));
}

TEST_F(Checkpoints, SavingRemovesNothingElse) {
  folder.write("notes", "mine");
  EXPECT_REFUSED("it is a file", trainer.save(folder / "notes"));
  EXPECT_REFUSED("would remove 'notes'", trainer.save(folder.path()));
  EXPECT_REFUSED("cannot save to", trainer.save(folder / "notes/below"));
  EXPECT_REFUSED("needs a path", trainer.save(""));
  EXPECT_REFUSED("UTF-8", trainer.save(folder / "saved", {.metadata = {{"key", "\xff"}}}));
  EXPECT_THAT(namesIn(folder.path()), ElementsAre("notes"));
  EXPECT_REFUSED("neither a checkpoint nor", trainer.load(folder.path()));
  EXPECT_REFUSED("No such file", trainer.load(folder / "absent"));
}

TEST_F(Checkpoints, AFullDiskLeavesTheEarlierOne) {
  run(1, /*keep=*/1);
  // The first stops the weights, and the second the manifest.
  for (const rlim_t bytes : {500, 2000}) {
    train(trainer, data, {.steps = 2});
    CheckpointFolder checkpoints(folder / "run", {.keep = 1});
    const auto save = [&] {
      const FullDisk full(bytes);
      checkpoints.save(trainer, {.metadata = {{"padding", std::string(2000, ' ')}}});
    };
    EXPECT_TRUE(mentions(errorOf<Error>(save), {"step-00000002' was not saved", "cannot write",
                                                bytes == 500 ? "weights" : "manifest"}));
    EXPECT_THAT(namesIn(folder / "run"), ElementsAre(".kept.json", ".lock", "step-00000001"));
    EXPECT_EQ(verifyCheckpoint(folder / "run").step, 1);
  }
}

TEST_F(Checkpoints, AFolderKeepsTheNewestAndClearsWhatACrashLeft) {
  run(5, /*keep=*/2);
  EXPECT_THAT(namesIn(folder / "run"),
              ElementsAre(".kept.json", ".lock", "step-00000004", "step-00000005"));
  fs::create_directory(folder / "run/step-00000006.123.part");
  fs::rename(folder / "run/step-00000005", folder / "run/step-00000005.replaced");
  folder.write("run/mine.part", "");
  CheckpointFolder checkpoints(folder / "run");
  EXPECT_THAT(namesIn(folder / "run"),
              ElementsAre(".kept.json", ".lock", "mine.part", "step-00000004", "step-00000005"));

  Trainer other = fresh();
  EXPECT_REFUSED("already holds step-00000005",
                 train(other, data, {.steps = 9, .checkpoints = &checkpoints}));
  EXPECT_EQ(other.stepsRun(), 0);
  EXPECT_EQ(checkpoints.newest()->step, 5);
  EXPECT_EQ(checkpoints.resume(other)->step, 5);
  EXPECT_FALSE(CheckpointFolder(folder / "new").resume(other));
  EXPECT_REFUSED("a single checkpoint", CheckpointFolder(folder / "run/step-00000005"));
}

TEST_F(Checkpoints, ADamagedOneIsReportedAndKeptAndTheOneBeforeIsUsed) {
  run(3);
  flipBit("run/step-00000003/manifest.json", 100);
  flipBit("run/step-00000002/weights.safetensors", 1000);
  std::vector<std::string> reports;
  CheckpointFolder checkpoints(
      folder / "run", {.keep = 1, .onDamage = [&](const auto& text) { reports.push_back(text); }});
  Trainer other = fresh();
  EXPECT_EQ(checkpoints.resume(other)->step, 1);
  EXPECT_THAT(reports, ElementsAre(HasSubstr("manifest.json does not match"),
                                   HasSubstr("'weights' in weights.safetensors")));
  train(other, data, {.steps = 3, .checkpoints = &checkpoints});
  EXPECT_TRUE(sameBits(other.get("weights"), trainer.get("weights")));
  EXPECT_THAT(namesIn(folder / "run"), ElementsAre(".kept.json", ".lock", "step-00000002.damaged",
                                                   "step-00000003", "step-00000003.damaged"));

  // With none that is whole, no number of tries starts afresh.
  flipBit("run/step-00000003/weights.safetensors", 1000);
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_THAT(errorOf<DamageError>([&] { checkpoints.resume(other); }),
                HasSubstr("has no whole checkpoint"));
    if (attempt == 1)
      fs::remove_all(folder / "run/step-00000003");
  }
}

TEST_F(Checkpoints, AFolderHasOneWriterAndADeadOneLeavesNoLock) {
  const pid_t child = fork();
  if (child == 0) {
    const CheckpointFolder held(folder / "run");
    raise(SIGSTOP);
    _exit(0);
  }
  waitpid(child, nullptr, WUNTRACED);
  EXPECT_REFUSED("another run is writing", CheckpointFolder(folder / "run"));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  const CheckpointFolder held(folder / "run");
  EXPECT_REFUSED("another run is writing", CheckpointFolder(folder / "run"));
}

TEST_F(Checkpoints, TrainingSavesOnTheWayAndStopsOnRequest) {
  CheckpointFolder checkpoints(folder / "run");
  std::vector<int64_t> saved;
  const TrainOptions options = {
      .steps = 7,
      .checkpoints = &checkpoints,
      .saveEvery = 2,
      .metadata = {{"run", "a"}},
      .onSave = [&](const CheckpointInfo& info) { saved.push_back(info.step); },
      .shouldStop = [&] { return trainer.stepsRun() == 3; }};
  EXPECT_TRUE(train(trainer, data, options).stopped);
  EXPECT_FALSE(trainer.isStaged());
  EXPECT_FALSE(train(trainer, data, options).stopped);
  EXPECT_THAT(saved, ElementsAre(2, 3, 4, 6, 7));
  EXPECT_EQ(checkpoints.newest()->metadata.at("run"), "a");
  EXPECT_EQ(checkpoints.newest()->dataFingerprint, data.fingerprint());
  EXPECT_REFUSED("saveEvery needs", train(trainer, data, {.steps = 9, .saveEvery = 1}));
}

TEST_F(Checkpoints, ALogGoesOnFromTheirStep) {
  const std::string one = "{\"step\":1,\"loss\":5}\n";
  const std::string evaluated = "{\"step\":1,\"val_loss\":4}\n";
  const std::string all = one + evaluated + "{\"step\":2,\"loss\":3}\n{\"step\":3,\"lo";
  Log log(folder.write("log", all), 1);
  EXPECT_EQ(folder.read("log"), all);
  log.write(Validation{.step = 2});
  EXPECT_EQ(folder.read("log"),
            one + evaluated + "{\"step\":2,\"val_loss\":0.0,\"val_tokens\":0}\n");

  Log(folder.write("ended", one + evaluated + "{\"ste"), 1).write(Validation{.step = 1});
  EXPECT_EQ(folder.read("ended"), one + "{\"step\":1,\"val_loss\":0.0,\"val_tokens\":0}\n");
}

TEST_F(Checkpoints, WeightsComeFromAnySafetensorsFile) {
  const auto file = [&](std::string_view type, std::string_view bytes, std::string more = {}) {
    return folder.write("file", safetensors(fmt::format(R"({{"frozen":{{"dtype":"{}","shape":[2],)"
                                                        R"("data_offsets":[0,{}]}}{}}})",
                                                        type, bytes.size(), more),
                                            bytes));
  };
  const WeightsOptions some = {.allowMissing = true};
  EXPECT_REFUSED("lacks the parameter 'weights'", trainer.loadWeights(file("F16", "1234")));
  EXPECT_THAT(trainer.get("frozen"), ElementsAre(7, 7));
  trainer.loadWeights(file("F16", {"\0\x3c\0\xc1", 4}, R"(,"__metadata__":{"a":"b"})"), some);
  EXPECT_THAT(trainer.get("frozen"), ElementsAre(1, -2.5));
  trainer.loadWeights(file("BF16", "\x40\x40\x80\xbe"), some);
  EXPECT_THAT(trainer.get("frozen"), ElementsAre(3, -0.25));

  EXPECT_REFUSED("is i32 [2] there and f32 [2]",
                 trainer.loadWeights(file("I32", "12345678"), some));
  EXPECT_REFUSED("is I16 there", trainer.loadWeights(file("I16", "1234"), some));
  const std::string extra = R"(,"extra":{"dtype":"I64","shape":[0],"data_offsets":[0,0]})";
  EXPECT_REFUSED("lacks the parameter 'extra'",
                 trainer.loadWeights(file("F16", "1234", extra), some));
  trainer.loadWeights(folder / "file", {.allowMissing = true, .allowUnused = true});

  // A checkpoint's own is such a file.
  trainer.save(folder / "saved");
  Trainer other = fresh();
  other.loadWeights(folder / "saved/weights.safetensors");
  EXPECT_EQ(other.get("weights"), trainer.get("weights"));
  EXPECT_EQ(other.seed(), 9);
}

TEST(SafetensorsFiles, WhatIsUnsoundIsRefused) {
  const ScratchFiles folder;
  const auto tensor = [](const char* name, const char* shape, const char* offsets) {
    return fmt::format(R"("{}":{{"dtype":"U8","shape":[{}],"data_offsets":[{}]}})", name, shape,
                       offsets);
  };
  const std::string first = tensor("a", "2", "0,2");
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"", "only 0 bytes"},
      {std::string(8, '\xff') + "{}", "claims a header of 18446744073709551615 bytes"},
      {safetensors("{}").substr(0, 9), "claims a header of 2 bytes"},
      {safetensors("{"), "unexpected end of input"},
      {safetensors("[]"), "not a JSON object"},
      {safetensors(std::string(100000, '[') + std::string(100000, ']')), "nest deeper"},
      {safetensors(R"({"a":3})"), "lacks \"dtype\""},
      {safetensors(R"({"a":{"dtype":"Q4","shape":[]}})"), "unknown type 'Q4'"},
      {safetensors('{' + tensor("a", "-2", "0,2") + '}', "12"), "lacks \"shape\""},
      {safetensors('{' + tensor("a", "2", "2,0") + '}', "12"), "not a start and an end"},
      {safetensors('{' + tensor("a", "4294967296,4294967296", "0,0") + '}'), "not the size of"},
      {safetensors('{' + first + '}', "1"), "cut short"},
      {safetensors('{' + first + '}', "123"), "its tensors end at"},
      {safetensors('{' + first + ',' + tensor("b", "2", "1,3") + '}', "123"), "overlaps"},
      {safetensors('{' + first + ',' + tensor("a", "2", "2,4") + '}', "1234"), "does not follow"},
  };
  for (const auto& [bytes, reason] : cases)
    EXPECT_REFUSED(reason, Safetensors(folder.write("file", bytes)));
}

TEST_F(Checkpoints, CGetsCodesAndMessagesInPlaceOfExceptions) {
  const auto failure = [](ingot_status status) {
    return fmt::format("{} {}", static_cast<int>(status), ingot_last_error());
  };
  ingot_program* loaded = nullptr;
  EXPECT_THAT(failure(ingot_program_load((folder / "toy").c_str(), &loaded)),
              HasSubstr("2 cannot"));
  program.save(folder / "toy");
  ASSERT_EQ(ingot_program_load((folder / "toy").c_str(), &loaded), INGOT_OK);
  const ingot_input* inputs = nullptr;
  size_t count = 0;
  ASSERT_EQ(ingot_program_inputs(loaded, &inputs, &count), INGOT_OK);
  EXPECT_EQ(std::tuple(count, std::string(inputs[1].name), inputs[1].type, inputs[1].shape[1]),
            std::tuple(2, "labels", INGOT_I32, 3));
  ingot_trainer* handle = nullptr;
  ASSERT_EQ(ingot_trainer_create(loaded, 0, 1, &handle), INGOT_OK);
  ingot_program_free(loaded);

  const std::vector<int32_t> ids(6, 1);
  std::array feeds = {ingot_feed{"ids", INGOT_I32, ids.data(), 6},
                      ingot_feed{"labels", INGOT_I32, ids.data(), 6}};
  const ingot_batch batch = {feeds.data(), 2};
  const float* values = nullptr;
  float loss = 0;
  EXPECT_EQ(ingot_set_hyperparameter(handle, "rate", 1, nullptr), INGOT_OK);
  EXPECT_EQ(ingot_step(handle, &batch, 1, nullptr, nullptr), INGOT_OK);
  ASSERT_EQ(ingot_get(handle, "weights", &values, &count), INGOT_OK);
  EXPECT_EQ(std::pair(count, values[1]), std::pair(size_t{256}, -5.0F));
  EXPECT_EQ(ingot_evaluate(handle, &batch, "train", &loss), INGOT_OK);
  EXPECT_EQ(loss, 1);
  EXPECT_EQ(ingot_save(handle, (folder / "saved").c_str()), INGOT_OK);

  EXPECT_EQ(ingot_set(handle, "weights", Values(256, NAN).data(), 256), INGOT_OK);
  ingot_step_result result = {};
  while (ingot_step(handle, &batch, 1, nullptr, &result) == INGOT_OK && result.step < 100) {
  }
  EXPECT_THAT(failure(ingot_step(handle, &batch, 1, nullptr, &result)), HasSubstr("4 51 steps"));
  int64_t steps = 0;
  EXPECT_EQ(ingot_load(handle, (folder / "saved").c_str()), INGOT_OK);
  EXPECT_EQ(ingot_steps_run(handle, &steps), INGOT_OK);
  EXPECT_EQ(steps, 1);

  flipBit("saved/weights.safetensors", 1000);
  EXPECT_EQ(ingot_load(handle, (folder / "saved").c_str()), INGOT_DAMAGED);
  EXPECT_EQ((FullDisk(10), ingot_save(handle, (folder / "saved").c_str())), INGOT_FAILED);
  EXPECT_EQ(failure(ingot_save(nullptr, "")), "2 'trainer' must not be NULL");
  feeds[0].type = 7;
  EXPECT_THAT(failure(ingot_step(handle, &batch, 1, nullptr, nullptr)), HasSubstr("the type 7"));
  ingot_trainer_free(handle);
}

} // namespace
} // namespace ingot::test
