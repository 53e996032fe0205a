// The library prints nothing. What it has to say goes to these handlers, and is dropped without
// them.
#pragma once

#include <functional>
#include <string_view>

namespace ingot {

using WarningHandler = std::function<void(std::string_view message)>;

/// For what needs attention but is no error, such as a GPU's matmul that cannot run on cuBLASLt.
/// The handler runs on the thread that called the library. Returns the former handler.
WarningHandler setWarningHandler(WarningHandler handler);
/// The same for progress notes, such as the checkpoint that a run resumes from.
WarningHandler setNoteHandler(WarningHandler handler);

} // namespace ingot
