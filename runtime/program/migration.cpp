// In format 3 only a state's name, "$<step>/<role>/<label>", tells what the state belongs to.

#include "runtime/program/migration.h"

#include <algorithm>
#include <array>
#include <map>

namespace ingot {

namespace {

/// How "<role>/<label>" starts, in the order of `Purpose`; a key may follow after a '/'.
constexpr std::array<std::string_view, 14> kPurposes = {"",
                                                        "report/loss/",
                                                        "report/grad_norm/",
                                                        "report/loss_scale/",
                                                        "report/gradient_divisor/",
                                                        "report/skipped/",
                                                        "report/updates/",
                                                        "report/fault/",
                                                        "report/trial/",
                                                        "report/loss_sum/",
                                                        "report/count/",
                                                        "optimizer/$pending/",
                                                        "optimizer/$overflows/",
                                                        "optimizer/$clean/"};

} // namespace

std::vector<uint8_t> migrated(const format::Program& old) {
  format::ProgramT program;
  old.UnPackTo(&program);
  std::map<std::string, int> parameters;
  for (int index = 0; const auto& state : program.states) {
    if (state->tensor && state->role == format::Role::Parameter)
      parameters[state->tensor->name] = index;
    ++index;
  }
  for (const auto& state : program.states) {
    const std::string name = state->tensor ? state->tensor->name : "";
    const auto step = std::ranges::find_if(
        program.steps, [&](const auto& own) { return name.starts_with("$" + own->name + "/"); });
    if (step == program.steps.end())
      continue;
    state->step = static_cast<int>(step - program.steps.begin());
    const std::string rest = name.substr((*step)->name.size() + 2);
    for (size_t purpose = 1; purpose < kPurposes.size(); ++purpose)
      if ((rest + "/").starts_with(kPurposes[purpose]))
        state->purpose = static_cast<format::Purpose>(purpose);
    const std::string label = rest.substr(rest.find('/') + 1);
    if (const auto parameter = parameters.find(label.substr(0, label.find("/$")));
        parameter != parameters.end() &&
        (state->role == format::Role::Gradient || state->role == format::Role::Optimizer))
      state->parameter = parameter->second;
  }
  flatbuffers::FlatBufferBuilder builder;
  format::FinishProgramBuffer(builder, format::Program::Pack(builder, &program));
  return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
}

} // namespace ingot
