// The commands of `ingot`. Each calls the library with its flags, and prints the results.
#pragma once

#include "tools/shared/flags.h"

namespace ingot::cli {

void runTrain(Flags& flags);
void runEval(Flags& flags);
void runGenerate(Flags& flags);
void runChat(Flags& flags);
void runExport(Flags& flags);
void runTokenize(Flags& flags);
void runCompile(Flags& flags);
void runPlan(Flags& flags);
void runInspect(Flags& flags);
void runBlame(Flags& flags);
void runDoctor(Flags& flags);
void runReport(Flags& flags);

} // namespace ingot::cli
