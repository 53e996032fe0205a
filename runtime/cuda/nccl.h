// NCCL, loaded at run time when a program has a collective for it.
#pragma once

#include "runtime/cuda/function.h"

#include <nccl.h>

namespace ingot::cuda {

template <> std::string describe(ncclResult_t status);

/// Throws an InputError if the library is missing or too old.
void* findInNccl(const char* name);

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member.
#define INGOT_FUNCTION(member, name) Function<decltype(&(name))> member = {#name, findInNccl(#name)}
// NOLINTEND(bugprone-macro-parentheses)

struct Nccl {
  Nccl();

  INGOT_FUNCTION(getVersion, ncclGetVersion);
  INGOT_FUNCTION(getUniqueId, ncclGetUniqueId);
  INGOT_FUNCTION(commInit, ncclCommInitRankConfig);
  INGOT_FUNCTION(commGetAsyncError, ncclCommGetAsyncError);
  INGOT_FUNCTION(commAbort, ncclCommAbort);

  INGOT_FUNCTION(groupStart, ncclGroupStart);
  INGOT_FUNCTION(groupEnd, ncclGroupEnd);
  INGOT_FUNCTION(allGather, ncclAllGather);
  INGOT_FUNCTION(send, ncclSend);
  INGOT_FUNCTION(receive, ncclRecv);
  INGOT_FUNCTION(reduceScatter, ncclReduceScatter);
  INGOT_FUNCTION(allReduce, ncclAllReduce);
};

#undef INGOT_FUNCTION

/// Throws an InputError if the library is missing or too old.
const Nccl& nccl();

} // namespace ingot::cuda
