#pragma once

#include "tests/support/expectations.h"

#include <gmock/gmock.h>

/// Expects the expression to throw an InputError whose message holds `text`.
#define EXPECT_REFUSED(text, ...)                                                                  \
  EXPECT_THAT(::ingot::test::errorOf([&] { (void)(__VA_ARGS__); }), ::testing::HasSubstr(text))
