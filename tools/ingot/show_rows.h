#pragma once

#include "tools/shared/flags.h"

namespace ingot::cli {

/// `ingot tokenize --show`. The rows are those of all the files in their order or, with `--seed`,
/// those of a run's first epoch.
void showRows(const Flags& flags, const MaybeTokenizer& tokenizer);

} // namespace ingot::cli
