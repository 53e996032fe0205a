#pragma once

#include <string_view>

namespace ingot {

/// `value` as the kernels will see it. Throws an InputError if it makes no sense for a
/// hyperparameter of this name; one that a user's optimizer declares need only be finite.
float checkedHyperparameter(std::string_view name, double value);

} // namespace ingot
