// The file in a run's folder that names the checkpoints which `keep` must not remove.
#pragma once

#include <ingot/checkpoint.h>

#include <string>

namespace ingot::checkpoint {

/// Empty if the folder has no such file.
std::string readKeptText(const std::filesystem::path& folder);
/// Leaves out the checkpoints that are no longer there.
KeptCheckpoints parseKept(const std::filesystem::path& folder, const std::string& text);
void writeKept(const std::filesystem::path& folder, const KeptCheckpoints& kept);

} // namespace ingot::checkpoint
