// How TextData packs and stores chats.

#include "tests/runtime/chat_tokenizer.h"
#include "tests/runtime/refusal.h"
#include "tests/runtime/token_rows.h"

#include <fmt/format.h>
#include <ingot/token_file.h>
#include <ingot/warnings.h>

#include <random>
#include <thread>

namespace ingot::test {
namespace {

/// Each string is a chat, whose turns are parted by spaces.
std::string chats(const std::vector<std::string>& all) {
  std::string lines;
  for (const std::string& chat : all) {
    std::istringstream words(chat);
    std::vector<std::string> turns;
    for (std::string word; words >> word;)
      turns.push_back(fmt::format(R"({{"role": "{}", "content": "{}"}})",
                                  turns.size() % 2 == 0 ? "user" : "assistant", word));
    lines += fmt::format("{{\"messages\": [{}]}}\n", fmt::join(turns, ", "));
  }
  return lines;
}

class ChatData : public testing::Test {
protected:
  TextData open(const std::string& lines, int64_t seq, Overlong overlong = Overlong::refuse) const {
    return TextData(folder.write("a.jsonl", lines), {1, seq, true},
                    {.tokenizer = &tokenizer, .overlong = overlong})
        .inOrder();
  }

  ScratchFiles folder;
  const Tokenizer tokenizer = plainChatTokenizer();
};

TEST_F(ChatData, OnlyTheRepliesAreLabelsAndNoChatIsSplit) {
  // In their order they would take three rows.
  const TextData data = open(chats({"ab C", "de FG h I", "jklm NO", "p QR"}), 9);
  EXPECT_EQ(spell(data, "ids"), "abCdeFGhI|jklmNOpQR|");
  EXPECT_EQ(spell(data, "labels"), "_C__FG_I_|___NO_QR_|");
  EXPECT_EQ(spell(data, "documents"), "000111111|000000111|");
  BatchBuffer buffer;
  EXPECT_EQ(data.read(0, buffer), 4);
}

TEST_F(ChatData, AnOverlongChatIsRefusedWithItsLineUnlessItsFateIsGiven) {
  const std::string lines = "{\"text\": \"\"}\n" + chats({"a B", "c DE f GHI", "jklmno P"});
  EXPECT_REFUSED("a.jsonl' line 3: the chat is longer than a sequence of 4 tokens, as 2 of the 3 "
                 "chats are; give --seq 6",
                 open(lines, 4));
  EXPECT_EQ(spell(open(lines, 6), "labels"), "B_____|DE_GHI|_____P|");

  const TextData skipped = open(lines, 4, Overlong::skip);
  EXPECT_EQ(spell(skipped, "labels"), "B___|");
  EXPECT_EQ(skipped.counts().skippedChats, 2);
  const TextData cut = open(lines, 4, Overlong::truncate);
  EXPECT_EQ(spell(cut, "labels"), "B___|DE_G|");
  EXPECT_EQ(cut.counts().cutChats, 1);
  EXPECT_EQ(cut.counts().skippedChats, 1);
  EXPECT_NE(cut.fingerprint(), skipped.fingerprint());
  EXPECT_REFUSED("no chat left", open(chats({"abcdef G"}), 4, Overlong::truncate));
}

TEST_F(ChatData, ATokenFileKeepsWhatIsLearntAndRowsAreNearlyFull) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::string lines;
  int64_t capitals = 0;
  // The mask is longer than a part of the file's checksum.
  for (int i = 0; i < 5000; ++i) {
    const std::string reply(1 + (random() % 100), 'R');
    const std::string question(1 + (random() % 100), 'q');
    lines += i % 7 == 0 ? fmt::format("{{\"prompt\": \"{}\", \"completion\": \"{}{}\"}}\n",
                                      question, reply, reply)
                        : chats({fmt::format("{0} {1} q {1}", question, reply)});
    capitals += 2 * std::ssize(reply);
  }
  const TextData data = open(lines, 512);
  const std::string labels = spell(data, "labels");
  EXPECT_EQ(std::ranges::count(labels, 'R'), capitals);
  EXPECT_EQ(labels.find_first_not_of("R_|"), std::string::npos);
  EXPECT_LT(data.rows() * 512, data.counts().tokens * 101 / 100);

  writeTokenFile(folder / "a.jsonl", &tokenizer, folder / "a.bin");
  const TextData stored = TextData(folder / "a.bin", {1, 512, true}).inOrder();
  EXPECT_EQ(spell(stored, "labels"), labels);
  EXPECT_EQ(stored.fingerprint(), data.fingerprint());
  EXPECT_REFUSED("a.bin', chat ", TextData(folder / "a.bin", {1, 200, true}));
  EXPECT_NO_THROW(TextData(folder / "a.bin", {1, 512}, {.tokenizer = &tokenizer}));
  const Tokenizer other = tokenizer.withChatTemplate("{{ messages }}");
  EXPECT_REFUSED("or chat template", TextData(folder / "a.bin", {1, 512}, {.tokenizer = &other}));
  std::string bytes = folder.read("a.bin");
  bytes[bytes.size() - 100] ^= 1;
  EXPECT_REFUSED("damaged", verifyTokenFile(folder.write("a.bin", bytes)));
}

TEST_F(ChatData, TheValidationSplitIsTheLastChats) {
  const TextData data(folder.write("a.jsonl", chats({"a B", "c D", "e F", "g H"})), {1, 6, true},
                      {.heldOut = 0.25, .tokenizer = &tokenizer});
  EXPECT_EQ(spell(data, "labels"), "B_D_F_|");
  EXPECT_EQ(spell(data.heldOut(), "labels"), "H_____|");
  EXPECT_EQ(data.counts().heldOutDocuments, 1);
}

TEST_F(ChatData, EveryRunWarnsOfToolsThatAreLeftOutOnItsOwnThread) {
  std::vector<std::thread::id> threads;
  setWarningHandler([&](std::string_view) { threads.push_back(std::this_thread::get_id()); });
  const std::string tools = R"({"tools": [{"type": "function", "function": {"name": "add"}}], )";
  const auto file = folder.write("a.jsonl", tools + chats({"a B"}).substr(1));
  for (int run = 0; run < 2; ++run)
    TextData(file, {1, 4}, {.tokenizer = &tokenizer, .tokenizing = {.threads = 2}}).size();
  setWarningHandler({});
  EXPECT_EQ(threads, std::vector(2, std::this_thread::get_id()));
}

TEST_F(ChatData, AChatNeedsATemplate) {
  const auto file = folder.write("a.jsonl", "{\"text\": \"ab\"}\n" + chats({"a B"}));
  EXPECT_REFUSED("line 2: it is a chat, which needs a tokenizer", TextData(file, {1, 4}));
  const Tokenizer bare = Tokenizer::bytes();
  EXPECT_REFUSED("chat template", TextData(file, {1, 4}, {.tokenizer = &bare}));
}

} // namespace
} // namespace ingot::test
