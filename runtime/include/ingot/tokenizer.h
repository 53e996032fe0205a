#pragma once

#include <ingot/program.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

/// Byte-level BPE, as in GPT-2, Llama 3 and Qwen2. It gives the ids that Hugging Face's tokenizers
/// library does. Copies are cheap, and threads may share one.
class Tokenizer {
public:
  /// Reads a tokenizer.json, or the one in a folder. Throws an InputError that names whatever in it
  /// is not supported.
  static Tokenizer load(const std::filesystem::path& path);

  /// For a program's or a checkpoint's metadata to carry. The keys start with "tokenizer".
  void storeIn(Metadata& metadata) const;
  static std::optional<Tokenizer> storedIn(const Metadata& metadata);

  /// `text` must be UTF-8. Special tokens that it spells are recognised, and none is added.
  std::vector<int32_t> encode(std::string_view text) const;
  /// The tokens' bytes, which may end within a character.
  std::string decode(std::span<const int32_t> ids) const;

  /// One more than the largest id.
  int64_t vocabulary() const;
  /// What the model expects before a text, such as Llama 3's <|begin_of_text|>; often nothing.
  const std::vector<int32_t>& prefix() const;
  /// The `eos_token` of the files beside tokenizer.json, or else a token such as <|endoftext|>.
  std::optional<int32_t> endOfText() const;

  /// Equal for tokenizers that encode alike, however their files are laid out.
  uint64_t fingerprint() const;
  /// The text of tokenizer.json.
  const std::string& json() const;

private:
  struct Impl;
  explicit Tokenizer(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

} // namespace ingot
