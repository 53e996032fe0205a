// No command destroys a file that is not its own, or leaves half of one.

#include "tests/tools/tool.h"

#include <fmt/core.h>

#include <csignal>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

const std::string kTrain = "train --data text.txt --steps 2" + kTinyModel;

class Outputs : public ToolTest {
protected:
  /// Every file below the folder `under`, with its bytes.
  std::map<std::string, std::string> files(const std::string& under) const {
    std::map<std::string, std::string> found;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder / under)) {
      if (entry.is_regular_file())
        found[entry.path()] = folder.read(entry.path().string());
    }
    return found;
  }
};

struct OutputFlag {
  std::string name;
  /// It ends with the flag.
  std::string command;
  std::string input;
  /// Of a flag that names a folder: a file there that it would write.
  std::string inside = {};
  bool writesAgain = true;
};

void PrintTo(const OutputFlag& flag, std::ostream* stream) { // NOLINT(*-identifier-naming)
  *stream << flag.name;
}

class EachOutput : public Outputs, public testing::WithParamInterface<OutputFlag> {
protected:
  void SetUp() override {
    fs::create_directories(folder / "in");
    fs::create_directories(folder / "out");
    fs::copy(folder / "text.txt", folder / "in");
    folder.write("in/run.toml", "");
    succeed("compile -o in/step.ingot" + kTinyModel);
    succeed(kTrain + " --out in/run --log in/log.jsonl");
  }
};

TEST_P(EachOutput, LosesNothing) {
  const OutputFlag& flag = GetParam();
  const auto statusFor = [&](const std::string& path) {
    return run(fmt::format("{} {}", flag.command, path)).status;
  };
  folder.write("in/page.html", "<!DOCTYPE html>\n<title>mine</title>\n");
  folder.write("in/chat.jsonl", "{\"text\": \"mine\"}\n");
  fs::create_symlink("page.html", folder / "in/link");
  if (!flag.inside.empty()) {
    fs::create_directories((folder / "in/mine" / flag.inside).parent_path());
    folder.write("in/mine/" + flag.inside, "mine");
  }
  const auto before = files("in");
  for (const std::string path : {"in/page.html", "in/chat.jsonl", "in/link", flag.input.c_str()})
    EXPECT_EQ(statusFor(path), 2) << path;
  if (!flag.inside.empty())
    EXPECT_EQ(statusFor("in/mine"), 2);
  auto after = files("in");
  after.erase(folder / "in/mine/.lock");
  EXPECT_EQ(after, before);

  // On a full disk, an earlier output stays as it was, and a new one does not appear.
  if (flag.writesAgain)
    statusFor("out/x");
  const auto earlier = files("out");
  EXPECT_EQ(earlier.empty(), !flag.writesAgain);
  const Outcome full = shell(onFullDisk("out", 100) + commandFor(flag.command + " out/x"));
  EXPECT_EQ(full.status, 1) << full.err;
  EXPECT_THAT(full.err, HasSubstr("No space left"));
  for (const auto& [path, bytes] : files("out")) {
    // What a run adds to as it goes cannot appear at once.
    const bool grows = flag.name.ends_with("Log") || flag.name.ends_with("TensorBoard");
    if (!grows && !bytes.empty())
      EXPECT_EQ(bytes, earlier.contains(path) ? earlier.at(path) : "") << path;
  }
  for (const auto& [path, bytes] : earlier)
    EXPECT_TRUE(fs::exists(path)) << path;
}

std::vector<OutputFlag> outputFlags() {
  std::vector<OutputFlag> flags = {
      {"Compile", "compile --config in/run.toml" + kTinyModel + " -o", "in/run.toml"},
      {"Tokenize", "tokenize --data in/text.txt -o", "in/text.txt"},
      {"Report", "report in/log.jsonl -o", "in/log.jsonl"},
      {"Export", "export --weights in/run -o", "in/run", "config.json", false},
  };
  for (const auto& [tool, command, input] :
       {std::array<std::string, 3>{"Train", "train" + kTinyModel, "in/text.txt"},
        {"Run", "ingot-run in/step.ingot", "in/step.ingot"}}) {
    const std::string start = command + " --data in/text.txt --steps 2 ";
    flags.push_back({tool + "Log", start + "--log", input, {}, false});
    flags.push_back({tool + "Report", start + "--report", input});
    flags.push_back({tool + "Profile", start + "--profile", input});
    flags.push_back(
        {tool + "TensorBoard", start + "--tensorboard", input, "events.out.tfevents.1", false});
    flags.push_back({tool + "Out", start + "--out", input, "manifest.json", false});
    flags.push_back(
        {tool + "Replay", start + "--lr 1e30 --replay", input, "checkpoint/manifest.json"});
  }
  return flags;
}

INSTANTIATE_TEST_SUITE_P(, EachOutput, testing::ValuesIn(outputFlags()),
                         testing::PrintToStringParamName());

TEST_F(Outputs, AnInputOfTheOutputsOwnKindIsNotReplaced) {
  succeed(kTrain + " --report page.html");
  expectRefused("train --data page.html --report ./page.html", "would overwrite what --data names");
  expectRefused(kTrain + " --log same --report same", "would overwrite what");
  expectRefused("train --data . --out run", "would pass for data");
  expectRefused(kTrain + " --out '~/run'", "only a shell expands");
  succeed("plan --dump-ir dumps" + kTinyModel);
  expectRefused("compile dumps/00-frontend.mlir --dump-ir dumps/ -o x", "overwrite the dumps");
  folder.write("layers.dot", "digraph mine {}");
  expectRefused("plan --dump-ir ." + kTinyModel, "no graph of layers");
  EXPECT_EQ(run("plan --dump-ir text.txt" + kTinyModel).status, 2);
}

TEST_F(Outputs, ReplacingKeepsALinkAndThePermissions) {
  succeed("compile -o first.ingot" + kTinyModel);
  fs::permissions(folder / "first.ingot", fs::perms::owner_all);
  fs::create_symlink("first.ingot", folder / "link");
  const std::string before = folder.read("first.ingot");
  succeed("compile -o link" + kTinyModel + " --batch 2");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_NE(folder.read("first.ingot"), before);
  EXPECT_EQ(fs::status(folder / "first.ingot").permissions(), fs::perms::owner_all);
}

TEST_F(Outputs, AnExportGoesIntoAnEmptyFolderAsItIs) {
  succeed(kTrain + " --out run");
  fs::create_directories(folder / "private/lost+found");
  fs::permissions(folder / "private", fs::perms::owner_all);
  succeed("export --weights run -o private");
  EXPECT_EQ(fs::status(folder / "private").permissions(), fs::perms::owner_all);
  EXPECT_TRUE(fs::exists(folder / "private/lost+found"));
  succeed("eval --model private --data text.txt");
  expectRefused(kTrain + " --out private", "is a Hugging Face folder");
}

TEST_F(Outputs, ALogIsOnlyForItsOwnRun) {
  succeed(kTrain + " --out run --log run.jsonl");
  succeed(kTrain + " --out other --log other.jsonl");
  const std::string log = folder.read("run.jsonl");
  for (const char* flags :
       {"", " --out rnu --resume", " --out rnu --resume", " --out other --resume"})
    expectRefused(kTrain + flags + " --log run.jsonl", "is the log of another run");
  EXPECT_EQ(folder.read("run.jsonl"), log);
  succeed(kTrain + " --out run --log run.jsonl --resume --steps 3");
  EXPECT_EQ(readLog("run.jsonl").size(), 5);

  // A run that died before its first checkpoint starts its log again.
  fs::remove_all(folder / "other/step-00000002");
  succeed(kTrain + " --out other --log other.jsonl --resume");
  EXPECT_EQ(readLog("other.jsonl").size(), 3);
}

TEST_F(Outputs, TwoRunsCannotShareALog) {
  Process first = start(kTrain + " --steps 100000000 --log run.jsonl");
  waitUntil([&] { return !folder.read("run.jsonl").empty(); });
  expectRefused(kTrain + " --log run.jsonl", "another run is writing the log");
}

TEST_F(Outputs, ALogOnStandardOutputIsAddedToIt) {
  for (const char* redirection : {">>", ">"}) {
    EXPECT_EQ(shell(fmt::format("(echo earlier; {} --log /dev/stdout) {} job.out",
                                commandFor(kTrain), redirection))
                  .status,
              0);
    EXPECT_THAT(folder.read("job.out"), StartsWith("earlier\n{\"step\":0,"));
    EXPECT_THAT(folder.read("job.out"), HasSubstr("}\nvalidation loss"));
  }
}

TEST_F(Outputs, ALogGetsNoProgressWhenStandardErrorIsClosed) {
  succeed(kTrain + " --log run.jsonl 2>&-");
  EXPECT_EQ(readLog("run.jsonl").size(), 3);
}

TEST_F(Outputs, EachLogHasItsOwnEventsAndMayLieInTheRunsFolder) {
  succeed(kTrain + " --log a.jsonl --tensorboard");
  succeed(kTrain + " --out run --log run/b.jsonl --report run/b.html --tensorboard");
  EXPECT_EQ(files("a.jsonl.tensorboard").size(), 1);
  succeed(kTrain + " --out run --log run/b.jsonl --tensorboard --resume --steps 3");
  EXPECT_EQ(files("run/b.jsonl.tensorboard").size(), 2);
}

TEST_F(Outputs, ASignalLeavesNoPartOfThem) {
  succeed(kTrain + " --out run");
  fs::create_directory(folder / "out");
  for (const char* command :
       {"tokenize --data text.txt -o out/x", "export --weights run -o out/x"}) {
    for (const int signal : {SIGTERM, SIGKILL}) {
      fs::remove(folder / "stalled");
      Process process = startShell(fmt::format(
          "{} exec {}", withFaultyDisk("SLOW_PATH=$(pwd -P)/out"), commandFor(command)));
      waitUntil([&] { return fs::exists(folder / "stalled"); });
      process.signal(signal);
      EXPECT_EQ(process.wait(), 128 + signal);
      EXPECT_TRUE(fs::is_empty(folder / "out")) << command;
    }
  }
}

TEST_F(Outputs, AFileSystemWithoutLocksOrNamelessFilesWorks) {
  for (const std::string& command : {kTrain + " --out run --log run.jsonl --report run.html",
                                     std::string("export --weights run -o model")}) {
    const Outcome outcome = shell(withFaultyDisk("NETWORK=1") + commandFor(command));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
  succeed("eval --model model --data text.txt");
  for (const auto& [path, bytes] : files("."))
    EXPECT_THAT(path, Not(HasSubstr(".part")));
}

} // namespace
} // namespace ingot::test
