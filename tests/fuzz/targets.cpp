#include "tests/fuzz/targets.h"

#include "runtime/base/json.h"
#include "tests/fuzz/archives.h"
#include "tests/runtime/scratch_files.h"
#include "training/checkpoint/manifest.h"
#include "training/checkpoint/safetensors.h"
#include "training/data/token_format.h"
#include "training/pt2/archive.h"

#include <ingot/model_metadata.h>
#include <ingot/runtime.h>

#include <cstring>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;

std::string fixture(const fs::path& name) {
  std::ifstream file("fixtures" / name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

/// Lasts as long as the process, with a copy of the stored checkpoint and of a sharded model.
const ScratchFiles& scratch() {
  static const ScratchFiles kFolder;
  if (!fs::exists(kFolder / "model")) {
    fs::copy("fixtures/checkpoint_v1", kFolder / "checkpoint");
    fs::copy("fixtures/checkpoint_v2", kFolder / "nf4");
    fs::copy("fixtures/pretrained/llama", kFolder / "model");
  }
  return kFolder;
}

/// Never runs it: a program holds native code.
void readProgram(std::string_view bytes) {
  const Program program({bytes.begin(), bytes.end()});
  inspect(program);
  program.metadata();
  program.inputs();
  program.layouts();
  for (const std::string& step : program.steps())
    program.groups(step);
  writeReport({.program = program}, "/dev/null");
}

void readCheckpoint(std::string_view bytes) {
  const std::string manifest = bytes.empty() ? "" : checkpoint::sealed(bytes);
  const std::string name = bytes.find("\"nf4\":") == std::string_view::npos ? "checkpoint" : "nf4";
  verifyCheckpoint(scratch().write(name + "/manifest.json", manifest).parent_path());
}

void readSafetensors(std::string_view bytes) {
  const Safetensors file(scratch().write("tensors", bytes));
  for (const auto& [name, tensor] : file.tensors()) {
    std::vector<std::byte> elements(tensor.bytes);
    file.read(tensor, 0, elements);
  }
}

void readTokenizer(std::string_view bytes) {
  const Tokenizer tokenizer = Tokenizer::load(scratch().write("tokens.json", bytes));
  tokenizer.decode(tokenizer.encode("It's 2 o'clock,\r\n  café 東京 🙂<|endoftext|> e\u0301"));
}

const char* const kChatTemplate =
    "{% macro show(c) %}<call>{{ c.function | tojson }}{% endmacro %}{{ tools | tojson if tools }}"
    "{% for m in messages %}<{{ m.role }}>{{ (m.content | string).split('</think>')[-1] | trim }}"
    "{% for c in m.tool_calls %}{{ show(c) }}{% endfor %}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<assistant><think>{% endif %}";
const char* const kChatRecord = R"({"tools": [{"name": "f", "x": [1.5, null, true]}], "messages": [
    {"role": "system", "content": "Be </s>."}, {"role": "user", "content": [{"type": "text", "text": "é?"}]},
    {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{\"a\": 1}"}}]},
    {"role": "tool", "content": "2"}, {"role": "assistant", "content": "<think>a</think> 🙂"}]})";

Tokenizer withTemplate(const std::string& source) {
  static const Tokenizer kTokenizer = Tokenizer::load("fixtures/sentencepiece.json");
  return kTokenizer.withChatTemplate(source);
}

void encodeChat(const ChatFormat& format, std::string_view record) {
  const auto [ids, learnt] = format.encode(record);
  int64_t done = 0;
  for (const auto& [begin, end] : learnt) {
    if (begin < std::exchange(done, end) || begin >= end || end > std::ssize(ids))
      throw std::logic_error("the learnt ranges are out of order");
  }
}

void readChatTemplate(std::string_view bytes) {
  encodeChat(ChatFormat(withTemplate(std::string(bytes))), kChatRecord);
}

void readChatRecord(std::string_view bytes) {
  static const ChatFormat kFormat(withTemplate(kChatTemplate));
  encodeChat(kFormat, bytes);
}

/// The first is a chat template, and the others hold the rest of the language.
std::vector<std::string> templateSeeds() {
  const nlohmann::json reference = parseJson(fixture("jinja_reference.json"));
  std::vector<std::string> seeds = {kChatTemplate};
  for (const nlohmann::json& pair : reference.at("cases"))
    seeds.push_back("{% set s, xs, d, people = messages[0].content, [3, 1], tools[0], messages %}"
                    "{% generation %}a{% endgeneration %}" +
                    pair[0].get<std::string>());
  return seeds;
}

/// Ours, llm.c's, nanoGPT's or JSON Lines.
void readTokenFile(std::string_view bytes) {
  std::string contents(bytes);
  if (TokenFileHeader header; bytes.size() >= sizeof header) {
    std::memcpy(&header, bytes.data(), sizeof header);
    header.checksum = header.expectedChecksum();
    if (header.magic == kTokenFileMagic)
      std::memcpy(contents.data(), &header, sizeof header);
  }
  const fs::path file = scratch().write(bytes.starts_with('{') ? "ids.jsonl" : "ids.bin", contents);
  readTokens(file, nullptr, [](std::span<const int32_t>, bool) {});
  const TextData data(file, TokenShape{2, 3});
  BatchBuffer buffer;
  for (int64_t index = 0; index < std::min<int64_t>(data.size(), 8); ++index)
    data.read(index, buffer);
}

/// Parquet, or JSON with nested records.
void readRecords(std::string_view bytes) {
  const fs::path file =
      scratch().write(bytes.starts_with("PAR1") ? "rows.parquet" : "rows.json", bytes);
  readTokens(file, nullptr, [](std::span<const int32_t>, bool) {}, 0,
             {.columns = {{"text", "body"}}, .threads = 1});
}

/// config.json, or the index of the shards.
void readModelConfig(std::string_view bytes) {
  const bool isIndex = bytes.find("weight_map") != std::string_view::npos;
  for (const std::string name : {"config.json", "model.safetensors.index.json"})
    scratch().write("model/" + name, isIndex == (name != "config.json")
                                         ? std::string(bytes)
                                         : fixture("pretrained/llama/" + name));
  readPretrained(scratch() / "model");
  checkPretrainedWeights(scratch() / "model");
}

/// PEFT's adapter_config.json, or its tensors.
void readPeftAdapter(std::string_view bytes) {
  static const Pretrained kModel = readPretrained("fixtures/pretrained/llama");
  const bool isConfig = bytes.starts_with('{');
  fs::create_directory(scratch() / "adapter");
  for (const std::string name : {"adapter_config.json", "adapter_model.safetensors"})
    scratch().write("adapter/" + name, isConfig == name.ends_with(".json")
                                           ? std::string(bytes)
                                           : fixture("peft/patterns/" + name));
  Metadata metadata;
  storeLora(readAdapter(scratch() / "adapter", kModel), metadata);
  loraIn(metadata);
  fs::remove_all(scratch() / "merged");
  exportPretrained(kModel, scratch() / "adapter", scratch() / "merged",
                   {.adapter = !isConfig, .base = "fixtures/pretrained/llama"});
}

/// A .pt2 file, or else a script that changes the JSON of one.
void readArchive(std::string_view bytes) {
  static const ArchiveEditor kEditor("stored", {"data/weights/model_weights_config.json",
                                                "data/constants/model_constants_config.json",
                                                "models/model.json"});
  const pt2::Archive archive(bytes.starts_with("PK")
                                 ? scratch().write("model.pt2", bytes)
                                 : writeZip(scratch() / "edited.pt2", kEditor.edited(bytes)));
  archive.fingerprint();
  describeStateDict(archive.stateDictMetadata());
  for (const pt2::StoredTensor& tensor : archive.tensors()) {
    if (dtypeOf(tensor.type) == f32)
      archive.floats(tensor);
    else
      archive.integers(tensor);
  }
}

std::string withoutChecksum(std::string program) {
  program.resize(program.size() - sizeof(uint64_t));
  return program;
}

std::string unsealed(const std::string& manifest) {
  return '{' + manifest.substr(manifest.find(',') + 1);
}

} // namespace

std::span<const FuzzTarget> fuzzTargets() {
  static const std::vector<FuzzTarget> kTargets = {
      {"program",
       readProgram,
       {withoutChecksum(fixture("program_v3_attention.ingot")),
        withoutChecksum(fixture("program_v3.ingot")),
        withoutChecksum(fixture("program_v4.ingot"))}},
      {"checkpoint",
       readCheckpoint,
       {unsealed(fixture("checkpoint_v1/manifest.json")),
        unsealed(fixture("checkpoint_v2/manifest.json"))}},
      {"safetensors",
       readSafetensors,
       {fixture("checkpoint_v1/weights.safetensors"),
        fixture("checkpoint_v1/training.safetensors")}},
      {"pt2", readArchive, {fixture("pt2/noisy.pt2"), fixture("pt2/stored.pt2"), "aaaaa"}},
      {"tokenizer",
       readTokenizer,
       {fixture("tokenizer.json"), fixture("pretrained/gpt2/tokenizer.json"),
        fixture("sentencepiece.json")}},
      {"chat-template", readChatTemplate, templateSeeds()},
      {"chat-record",
       readChatRecord,
       {kChatRecord,
        R"({"system": "s", "tools": "[]", "conversations": [{"from": "human", "value": "a"},
            {"from": "function_call", "value": "{\"name\": \"f\"}"}, {"from": "observation", "value": ""}]})",
        R"({"instruction": "a", "input": "b", "output": "c", "history": [["d", "e"]]})",
        R"({"prompt": [{"role": "user", "content": "a"}], "chat_template_kwargs": {"x": null},
            "completion": [{"role": "assistant", "content": "b", "name": null}]})"}},
      {"token-file",
       readTokenFile,
       {fixture("tokens_v1.bin"), std::string(64, '\1'),
        "{\"text\": \"all of it\"}\r\n{\"prompt\": \"2 + 2\", \"completion\": \" is 4\"}"}},
      {"peft-adapter",
       readPeftAdapter,
       {fixture("peft/patterns/adapter_config.json"),
        fixture("peft/patterns/adapter_model.safetensors"),
        fixture("peft/expression/adapter_config.json")}},
#ifdef INGOT_HAS_PARQUET
      {"parquet",
       readRecords,
       {fixture("parquet/types.parquet"), fixture("parquet/chats.parquet")}},
#endif
      {"records",
       readRecords,
       {R"([{"body": "a", "more": [{"b": [1, 2.5, null]}]},
{"body": "é"}])",
        fixture("parquet/chats.jsonl")}},
      {"model-config",
       readModelConfig,
       {fixture("pretrained/llama/config.json"),
        fixture("pretrained/llama/model.safetensors.index.json"),
        fixture("pretrained/gpt2/config.json"), fixture("pretrained/qwen2/config.json")}},
  };
  return kTargets;
}

} // namespace ingot::test
