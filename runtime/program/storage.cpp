// A program file is the program's bytes followed by their XXH64, most significant byte first. The
// verifier cannot tell damaged machine code from sound code; the checksum can.

#include "runtime/base/checksum.h"
#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "runtime/program/verify.h"

#include <ingot/program.h>

#include <algorithm>
#include <array>

namespace ingot {

namespace {

using Trailer = std::array<uint8_t, sizeof(uint64_t)>;

Trailer trailerOf(std::span<const uint8_t> bytes) {
  const uint64_t checksum = checksumOf(std::as_bytes(bytes));
  Trailer trailer;
  for (size_t i = 0; i < trailer.size(); ++i)
    trailer[i] = static_cast<uint8_t>(checksum >> (8 * (trailer.size() - 1 - i)));
  return trailer;
}

} // namespace

Program Program::load(const std::filesystem::path& file) {
  const File source = File::openToRead(file);
  if (source.size() == 0)
    refuse("'{}' is empty, not an Ingot program", file.c_str());
  const Mapping mapping = source.map();
  const std::span<const uint8_t> all(mapping.get(), mapping.get_deleter().bytes);
  if (!looksLikeProgram(all))
    refuse("'{}' is not an Ingot program", file.c_str());

  const auto bytes = all.first(all.size() - sizeof(Trailer));
  if (!std::ranges::equal(all.last(sizeof(Trailer)), trailerOf(bytes)))
    refuse("'{}' is damaged or cut short: its checksum does not match; copy or compile it again",
           file.c_str());
  try {
    return Program({bytes.begin(), bytes.end()});
  } catch (const InputError& error) {
    refuse("cannot load '{}': {}", file.c_str(), error.what());
  }
}

void Program::save(const std::filesystem::path& file) const {
  const Trailer trailer = trailerOf(bytes());
  Draft draft = draftOutput(file, kProgramOutput);
  draft.file().write(std::as_bytes(bytes()));
  draft.file().write(std::as_bytes(std::span(trailer)));
  draft.publish();
}

} // namespace ingot
