// The instructions that the interpreter knows, one family a file. Their meaning is the PTX ISA's.
#pragma once

#include "tests/simulated_gpu/ptx/decoder.h"

namespace ingot::sim {

struct Opcode {
  std::string_view name;
  void (*decode)(Decoder&);
};

std::span<const Opcode> integerOpcodes();
std::span<const Opcode> floatOpcodes();
std::span<const Opcode> bitOpcodes();
std::span<const Opcode> moveOpcodes();
std::span<const Opcode> conversionOpcodes();
std::span<const Opcode> memoryOpcodes();
std::span<const Opcode> controlOpcodes();
std::span<const Opcode> collectiveOpcodes();
std::span<const Opcode> matrixOpcodes();
std::span<const Opcode> warpgroupOpcodes();

} // namespace ingot::sim
