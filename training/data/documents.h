// Records as documents: a text, a prompt with its completion, or a chat.
#pragma once

#include "training/chat/chat_encoder.h"
#include "training/data/data_file.h"

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// No special token is added to a text or a prompt.
struct EncodedDocument : EncodedChat {
  bool isChat() const { return !learnt.empty(); }

  /// The ids of the prompt, if this is no chat.
  int64_t prompt = 0;
};

/// Encodes a file's records on several threads, and gives them in order, with the share of the file
/// that is done. Throws an InputError that names the line or the row of the first bad one.
void encodeRecords(const DataFile& file, const Tokenizer* tokenizer, const TokenizeOptions& options,
                   const std::function<void(EncodedDocument&, double progress)>& onDocument);

/// "'a.jsonl' line 7", for the files' chat number `index`, from 0.
std::string placeOfChat(std::span<const DataFile> files, const TokenizeOptions& options,
                        int64_t index);

} // namespace ingot
