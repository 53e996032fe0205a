#include "ir/interpreter/random.h"

#include <gtest/gtest.h>

namespace ingot::ir {
namespace {

TEST(Threefry, GivesThePublishedKnownAnswers) {
  EXPECT_EQ(threefry({0, 0}, {0, 0}), (Words{0x6B200159, 0x99BA4EFE}));
  EXPECT_EQ(threefry({UINT32_MAX, UINT32_MAX}, {UINT32_MAX, UINT32_MAX}),
            (Words{0x1CB996FC, 0xBB002BE7}));
  EXPECT_EQ(threefry({0x13198A2E, 0x03707344}, {0x243F6A88, 0x85A308D3}),
            (Words{0xC4923A9C, 0x483DF7A0}));
}

} // namespace
} // namespace ingot::ir
