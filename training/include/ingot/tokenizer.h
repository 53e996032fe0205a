#pragma once

#include <ingot/program.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

inline constexpr int64_t kByteValues = 256;

/// Byte-level BPE, as in GPT-2, Llama 3 and Qwen, or SentencePiece's BPE, as in Llama 2, Mistral,
/// Gemma and Phi-3. It gives the ids that transformers does. Copies are cheap, and threads may
/// share one.
class Tokenizer {
public:
  /// Reads a tokenizer.json, or the one in a folder, with the files beside it that name its special
  /// tokens. Throws an InputError that names whatever in them is not supported.
  static Tokenizer load(const std::filesystem::path& path);
  /// Each byte is a token. `load("bytes")` gives this too, unless there is a file of that name.
  static Tokenizer bytes();

  /// Stores the tokenizer in a program's or a checkpoint's metadata. The keys start with
  /// "tokenizer".
  void storeIn(Metadata& metadata) const;
  static std::optional<Tokenizer> storedIn(const Metadata& metadata);

  /// `text` must be UTF-8. Special tokens that it spells are recognised, and none is added.
  std::vector<int32_t> encode(std::string_view text) const;
  /// The same ids a part at a time, for a text whose ids would fill the memory. With
  /// `continues`, those of `encodeContinuation`.
  void encode(std::string_view text, const std::function<void(std::span<const int32_t>)>& onIds,
              bool continues = false) const;
  /// For text that goes on from other text, so that no space is put before it.
  std::vector<int32_t> encodeContinuation(std::string_view text) const;
  /// A copy that refuses a character without a token, which the tokenizers library leaves out.
  Tokenizer lossless() const;
  /// A copy with this Jinja text as its only chat template. The token with which that ends an
  /// assistant's turn joins the `stops`. Throws an InputError that gives the line of a mistake.
  Tokenizer withChatTemplate(const std::string& source) const;
  /// The tokens' bytes, which may end within a character. Decoding a text piece by piece gives the
  /// same as decoding it at once.
  std::string decode(std::span<const int32_t> ids) const;
  /// The same for ids that start a text: without the space that SentencePiece puts before one.
  std::string decodeText(std::span<const int32_t> ids) const;

  /// One more than the largest id.
  int64_t vocabulary() const;
  /// What the model expects before a text, such as Llama 3's <|begin_of_text|>; often nothing.
  const std::vector<int32_t>& prefix() const;
  /// The `eos_token` of the files beside tokenizer.json, or else a token such as <|endoftext|>.
  std::optional<int32_t> endOfText() const;
  /// All tokens that end a text: `endOfText`, and then every other `eos_token_id` of those files.
  const std::vector<int32_t>& stops() const;
  /// Whether the last of `ids`, ignoring white space, is one of the `stops`.
  bool endsText(std::span<const int32_t> ids) const;

  /// Equal for tokenizers that encode alike, however their files are laid out. Tokens that only the
  /// files beside tokenizer.json add count up to `largestId`.
  uint64_t fingerprint(int64_t largestId = INT32_MAX) const;
  /// The text of tokenizer.json.
  const std::string& json() const;
  /// tokenizer.json and the tokenizer's other files, such as its chat template, as in
  /// `Pretrained::files`.
  const Metadata& files() const;
  /// Whether tokenizer.json is the tokenizer's only file.
  bool isBare() const;

  /// For the library's own use.
  struct Impl;

private:
  explicit Tokenizer(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
  bool isLossless_ = false;
};

} // namespace ingot
