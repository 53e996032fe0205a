// The flags that say which model is meant.
#pragma once

#include "tools/shared/flag.h"

#include <ingot/models/model.h>

namespace ingot::cli {

using models::Model;
using models::ModelChoice;

/// --model, --set and --tokenizer.
std::vector<Flag> modelFlags(ModelChoice& choice);
/// The others, which only matter to a model that is compiled.
std::vector<Flag> trainingFlags(ModelChoice& choice);

} // namespace ingot::cli
