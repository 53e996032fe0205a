// Initializers for `Scope::parameter`. Any function of a scope and a shape can serve as well.
#pragma once

#include <ingot/scope.h>

namespace ingot::init {

Initializer zeros();
Initializer ones();
Initializer constant(double value);
/// Gaussian with mean 0.
Initializer normal(double standardDeviation, Here here = Here::current());
Initializer uniform(double low, double high, Here here = Here::current());

} // namespace ingot::init
