#include "tests/runtime/toy_builder.h"

namespace ingot::test {

format::StateT& stateNamed(format::ProgramT& program, std::string_view name) {
  return **std::ranges::find_if(program.states,
                                [&](const auto& state) { return state->tensor->name == name; });
}

std::vector<uint8_t> serialize(const format::ProgramT& program) {
  flatbuffers::FlatBufferBuilder builder;
  format::FinishProgramBuffer(builder, format::Program::Pack(builder, &program));
  return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
}

} // namespace ingot::test
