// Assertions on arrays and on error messages, for use in EXPECT_TRUE.
#pragma once

#include "tests/support/tolerance.h"

#include <gtest/gtest.h>
#include <ingot/error.h>

#include <cstring>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::test {

using Values = std::vector<float>;

/// Within `bound`, by `relativeError`.
template <class Expected = std::vector<double>>
testing::AssertionResult near(const Values& actual, const Expected& expected, double bound) {
  const double error = relativeError(actual, expected);
  if (error <= bound)
    return testing::AssertionSuccess() << "the error is only " << error;
  return testing::AssertionFailure() << "the error " << error << " is above " << bound
                                     << "\n  actual:   " << testing::PrintToString(actual)
                                     << "\n  expected: " << testing::PrintToString(expected);
}

/// Unlike ==, this tells 0 from -0.
inline testing::AssertionResult sameBits(const Values& a, const Values& b) {
  if (a.empty() || a.size() != b.size())
    return testing::AssertionFailure() << "the sizes are " << a.size() << " and " << b.size();
  if (std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0)
    return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "they differ by " << relativeError(a, b) << "\n  " << testing::PrintToString(a)
         << "\n  " << testing::PrintToString(b);
}

/// The message of the `Thrown` that `action` throws; empty if it throws nothing.
template <class Thrown = InputError> std::string errorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Thrown& error) {
    return error.what();
  }
  return {};
}

inline testing::AssertionResult mentions(std::string_view message,
                                         std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts)
    if (message.find(part) == std::string_view::npos)
      return testing::AssertionFailure() << '"' << message << "\" lacks \"" << part << '"';
  return testing::AssertionSuccess() << '"' << message << '"';
}

} // namespace ingot::test
