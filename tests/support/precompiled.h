// What most tests include, and takes longer to parse than they do.
#pragma once

#include "cmake/standard_headers.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <random>
