#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace ingot {

enum class FileKind : uint8_t { text, jsonLines, tokens };

/// By its name or, for a token file of Ingot's, by its start. Throws an InputError for a file that
/// is unreadable or empty.
FileKind kindOf(const std::filesystem::path& path);

/// For messages: "'a.txt'", "'a.txt' + 'b.txt'" or "'a.txt' + 9 more files".
std::string nameOf(std::span<const std::filesystem::path> files);

/// Throws an InputError if some hold documents and some do not.
bool areDocuments(std::span<const std::filesystem::path> files);

} // namespace ingot
