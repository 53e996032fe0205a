#include "runtime/base/timetable.h"

#include <gtest/gtest.h>

namespace ingot {
namespace {

/// With a message each way between neighbouring chunks.
Timetable chainOf(int stages, int chunks, bool splits) {
  Timetable table = trainingTimetable(stages, chunks, splits);
  const int turns = splits ? 3 : 2;
  for (int task = 0; task + turns < std::ssize(table.tasks); task += turns)
    table.messages.insert(table.messages.end(),
                          {{task, task + turns}, {task + turns + 1, task + 1}});
  return table;
}

/// Such as "F0 F1 B0".
std::string orderOf(const Timetable& table, int stage, int microBatches, int turns) {
  std::string order;
  for (const Timetable::Action& action : table.actionsOf(stage, microBatches)) {
    if (action.kind == Timetable::Action::Kind::run)
      order += std::string(order.empty() ? "" : " ") + "FBW"[action.index % turns] +
               std::to_string(action.microBatch);
  }
  return order;
}

TEST(Timetable, HasThePublishedOrders) {
  EXPECT_EQ(orderOf(chainOf(3, 1, false), 0, 4, 2), "F0 F1 F2 B0 F3 B1 B2 B3");
  EXPECT_EQ(orderOf(chainOf(3, 1, false), 2, 3, 2), "F0 B0 F1 B1 F2 B2");
  EXPECT_EQ(orderOf(chainOf(2, 1, true), 1, 3, 3), "F0 B0 F1 B1 W0 F2 B2 W1 W2");
  EXPECT_EQ(orderOf(chainOf(2, 2, false), 1, 2, 2), "F0 F1 F0 B0 F1 B1 B0 B1");
}

TEST(Timetable, NoNumberOfMicroBatchesNeedsMoreSlotsOrInboxes) {
  for (const int stages : {2, 3, 5}) {
    for (const auto [chunks, splits] : {std::pair(1, false), {1, true}, {2, false}, {3, false}}) {
      Timetable table = chainOf(stages, chunks, splits);
      const int turns = splits ? 3 : 2;
      // The gradient of a tied weight, from the last chunk to the first.
      table.messages.push_back({static_cast<int>(table.tasks.size()) - turns + 1, 1});
      ASSERT_EQ(table.fault(), "");
      for (int stage = 0; stage < stages; ++stage) {
        const int slots = table.slotsOf(stage);
        EXPECT_EQ(slots, splits ? stages : (stages * chunks) - stage);
        std::vector<int> waiting(table.messages.size());
        for (const Timetable::Action& action : table.actionsOf(stage, 41)) {
          EXPECT_LT(action.slot, slots);
          if (action.kind == Timetable::Action::Kind::receive)
            EXPECT_LE(++waiting[action.index], table.inboxesOf(action.index));
          for (size_t message = 0; message < waiting.size(); ++message) {
            if (action.kind == Timetable::Action::Kind::run &&
                table.messages[message].to == action.index)
              EXPECT_GE(--waiting[message], 0);
          }
        }
      }
    }
  }
}

} // namespace
} // namespace ingot
