#include "codegen/cuda/nvrtc/nvrtc.h"

#include "codegen/cuda/nvrtc/nvrtc_library.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace ingot::codegen::cuda {
namespace {

/// Each output of NVRTC has one function for its size and one for its bytes.
nvrtcResult fetch(nvrtcProgram program, nvrtcResult (*measure)(nvrtcProgram, size_t*),
                  nvrtcResult (*read)(nvrtcProgram, char*), std::string& output) {
  size_t size = 0;
  if (const nvrtcResult result = measure(program, &size); result != NVRTC_SUCCESS)
    return result;
  output.resize(size);
  return read(program, output.data());
}

llvm::StringRef withoutTerminator(llvm::StringRef text) { return text.rtrim('\0'); }

/// Leaves out the rest of the log, whose timings would make equal programs differ.
std::string resourcesIn(llvm::StringRef log) {
  std::string resources;
  for (llvm::StringRef line : llvm::split(log, '\n'))
    if (line.contains("bytes spill") || line.contains(" registers"))
      resources += "// ptxas: " + line.substr(line.rfind(':') + 1).ltrim(" .").str() + "\n";
  return resources;
}

} // namespace

llvm::Error requireNvrtc() { return loadNvrtc().takeError(); }

llvm::Expected<Binary> compileSource(const std::string& source, const std::string& file,
                                     const Target& target) {
  llvm::Expected<const Nvrtc&> nvrtc = loadNvrtc();
  if (!nvrtc)
    return nvrtc.takeError();
  std::string log;
  auto failure = [&](nvrtcResult result) {
    return llvm::createStringError("NVRTC cannot compile " + file + " for " + target.arch + ": " +
                                   nvrtc->getErrorString(result) + "\n" + withoutTerminator(log));
  };
  nvrtcProgram program = nullptr;
  nvrtcResult result =
      nvrtc->createProgram(&program, source.c_str(), file.c_str(), 0, nullptr, nullptr);
  if (result != NVRTC_SUCCESS)
    return failure(result);
  const llvm::scope_exit destroy([&] { (void)nvrtc->destroyProgram(&program); });

  const std::vector<std::string> words = optionsFor(target);
  const auto options = llvm::map_to_vector(words, [](const auto& word) { return word.c_str(); });
  result = nvrtc->compileProgram(program, options.size(), options.data());
  const nvrtcResult logged = fetch(program, nvrtc->getProgramLogSize, nvrtc->getProgramLog, log);
  std::string cubin;
  std::string ptx;
  if (result == NVRTC_SUCCESS)
    result = logged;
  if (result == NVRTC_SUCCESS)
    result = fetch(program, nvrtc->getCubinSize, nvrtc->getCubin, cubin);
  if (result == NVRTC_SUCCESS)
    result = fetch(program, nvrtc->getPtxSize, nvrtc->getPtx, ptx);
  if (result != NVRTC_SUCCESS)
    return failure(result);
  return Binary{{cubin.begin(), cubin.end()},
                withoutTerminator(ptx).str(),
                resourcesIn(withoutTerminator(log)),
                llvm::StringRef(log).count("bytes spill stores") >
                    llvm::StringRef(log).count(" 0 bytes spill stores")};
}

} // namespace ingot::codegen::cuda
