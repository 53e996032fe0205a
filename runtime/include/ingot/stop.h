// Ends a compilation from another thread.
//
//     std::jthread compiler([&](std::stop_token token) {
//       const StopScope scope(token);
//       try { program = compile(graph); } catch (const Error&) {}
//     });
//     compiler.request_stop();
#pragma once

#include <stop_token>

namespace ingot {

/// While it lives, a request to stop makes `compile` on this thread throw an Error, before its next
/// pass or kernel.
class StopScope {
public:
  explicit StopScope(std::stop_token token);
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope();

  /// The token of this thread's innermost scope. Outside any, one that never stops.
  static std::stop_token current();
  static constexpr const char* kMessage = "compiling was stopped";

private:
  std::stop_token outer_;
};

} // namespace ingot
