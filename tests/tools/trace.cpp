#include "tests/tools/trace.h"

#include <nlohmann/json.hpp>

namespace ingot::test {

Trace::Trace(std::string_view json) {
  const auto trace = nlohmann::json::parse(json);
  // Processes and threads have ids of one series.
  std::map<int, std::string> names;
  std::map<int, double> ends;
  for (const auto& event : trace.at("traceEvents")) {
    const int process = event.at("pid");
    const int thread = event.at("tid");
    if (event.at("ph") == "M") {
      names[event.at("name") == "process_name" ? process : thread] = event.at("args").at("name");
      continue;
    }
    ++events[names.at(process) + ": " + names.at(thread)];
    constexpr double kRounding = 0.002;
    EXPECT_GE(event.at("ts").get<double>() + kRounding, ends[thread]) << event;
    ends[thread] = event.at("ts").get<double>() + event.at("dur").get<double>();
  }
  for (const char* table : {"kinds", "kernels", "layers"}) {
    for (const auto& row : trace.at("ingot").at(table)) {
      for (const char* key : {"ms", "flops", "bytes", "launches"})
        sums[table][key] += row.at(key).get<double>();
    }
  }
  trace.at("ingot").at("ranks").get_to(ranks);
}

void Trace::expectToCover(const Numbers& plan) const {
  const Numbers& own = ranks.at(0);
  EXPECT_GT(own.at("busy_ms"), 0);
  EXPECT_GE(own.at("outside_ms"), 0);
  for (const auto& [table, sum] : sums) {
    SCOPED_TRACE(table);
    // A GPU's plan has rounded down its commands' shares of a kernel.
    EXPECT_NEAR(sum.at("flops") / plan.at("flops"), 1, 1e-4);
    EXPECT_NEAR(sum.at("bytes"), plan.at("bytes_moved"), 1e-3);
    EXPECT_NEAR(sum.at("launches"), plan.at("launches"), 1e-6);
    EXPECT_NEAR(sum.at("ms") + own.at("outside_ms"), own.at("step_ms"), 1e-6);
  }
}

} // namespace ingot::test
