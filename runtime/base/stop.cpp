#include <ingot/stop.h>

#include <utility>

namespace ingot {

namespace {

thread_local std::stop_token innermost;

} // namespace

StopScope::StopScope(std::stop_token token) : outer_(std::exchange(innermost, std::move(token))) {}

StopScope::~StopScope() { innermost = std::move(outer_); }

std::stop_token StopScope::current() { return innermost; }

} // namespace ingot
