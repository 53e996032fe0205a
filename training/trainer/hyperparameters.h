#pragma once

#include <string_view>

namespace ingot {

/// `value` as the kernels will see it. Throws an InputError if the value makes no sense for a
/// hyperparameter of this name. A hyperparameter of a user's optimizer need only be finite.
float checkedHyperparameter(std::string_view name, double value);

} // namespace ingot
