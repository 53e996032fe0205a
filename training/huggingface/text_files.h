#pragma once

#include <ingot/pretrained.h>

namespace ingot::pretrained {

/// All files of an export but the weights, by name.
Metadata textFilesOf(const Pretrained& model, const ExportOptions& options);

} // namespace ingot::pretrained
