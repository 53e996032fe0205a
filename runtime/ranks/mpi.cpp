#include "runtime/ranks/mpi.h"

#include "runtime/base/refuse.h"

#include <dlfcn.h>
#include <mpi.h>

#include <array>
#include <utility>

namespace ingot::mpi {

namespace {

/// Open MPI 3 to 5.
constexpr const char* kLibrary = "libmpi.so.40";

/// The global scope would give us that library's functions, which take other handles.
void refuseAnotherMpi() {
  void* describe = dlsym(RTLD_DEFAULT, "MPI_Get_library_version");
  if (!describe || dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world"))
    return;
  constexpr size_t kLongestVersion = 8192; // MPICH's.
  std::string version(kLongestVersion, 0);
  int length = 0;
  reinterpret_cast<decltype(&MPI_Get_library_version)>(describe)(version.data(), &length);
  refuse("cannot run on several ranks: this program is linked to another MPI than Open MPI ({}); "
         "link it to Open MPI",
         version.substr(0, version.find_first_of(std::string_view("\n\0", 2))));
}

void* open() {
  refuseAnotherMpi();
  // Its plug-ins look for its symbols in the global scope.
  return dlopen(kLibrary, RTLD_NOW | RTLD_GLOBAL);
}

void* find(const char* name) {
  static void* const library = open();
  if (!library)
    refuse("cannot run on several ranks: Open MPI ({}) is missing; install it, or name its place "
           "in LD_LIBRARY_PATH",
           kLibrary);
  // The global scope first: a host that links MPI may hold the copy of a handle that counts.
  void* address = dlsym(RTLD_DEFAULT, name);
  if (!address)
    refuse("cannot run on several ranks: {} lacks {}; install Open MPI", kLibrary, name);
  return address;
}

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member.
#define INGOT_FUNCTION(member, name)                                                               \
  decltype(&(name)) member = reinterpret_cast<decltype(&(name))>(find(#name))
// NOLINTEND(bugprone-macro-parentheses)

struct Library {
  INGOT_FUNCTION(initialized, MPI_Initialized);
  INGOT_FUNCTION(finalized, MPI_Finalized);
  INGOT_FUNCTION(initThread, MPI_Init_thread);
  INGOT_FUNCTION(finalize, MPI_Finalize);
  INGOT_FUNCTION(abort, MPI_Abort);
  INGOT_FUNCTION(errorString, MPI_Error_string);
  INGOT_FUNCTION(commDup, MPI_Comm_dup);
  INGOT_FUNCTION(commRank, MPI_Comm_rank);
  INGOT_FUNCTION(commSize, MPI_Comm_size);
  INGOT_FUNCTION(commSetErrhandler, MPI_Comm_set_errhandler);
  INGOT_FUNCTION(allgather, MPI_Allgather);
  INGOT_FUNCTION(isend, MPI_Isend);
  INGOT_FUNCTION(irecv, MPI_Irecv);
  INGOT_FUNCTION(test, MPI_Test);
  INGOT_FUNCTION(cancel, MPI_Cancel);
  INGOT_FUNCTION(requestFree, MPI_Request_free);

  // The macros of mpi.h for these would make the linker ask for the library.
  MPI_Comm world = static_cast<MPI_Comm>(find("ompi_mpi_comm_world"));
  MPI_Datatype byte = static_cast<MPI_Datatype>(find("ompi_mpi_byte"));
  MPI_Errhandler errorsReturn = static_cast<MPI_Errhandler>(find("ompi_mpi_errors_return"));
};

#undef INGOT_FUNCTION

const Library& library() {
  static const Library functions;
  return functions;
}

/// A communicator of Ingot's own, so that no message of the host's can match one of ours.
MPI_Comm communicator = nullptr;

void check(int status) {
  if (status == MPI_SUCCESS)
    return;
  std::array<char, MPI_MAX_ERROR_STRING> message = {};
  int length = 0;
  library().errorString(status, message.data(), &length);
  throw Error(fmt::format("the ranks cannot talk to each other: {}", message.data()));
}

} // namespace

bool isInitialized() {
  int flag = 0;
  if (dlopen(kLibrary, RTLD_LAZY | RTLD_NOLOAD))
    library().initialized(&flag);
  return flag != 0;
}

bool isFinalized() {
  int flag = 0;
  library().finalized(&flag);
  return flag != 0;
}

Membership start() {
  if (isFinalized())
    refuse("cannot run on several ranks: this process has finalised MPI already");
  // A trainer may move from one thread to another.
  if (int provided = 0; !isInitialized())
    check(library().initThread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
  check(library().commDup(library().world, &communicator));
  check(library().commSetErrhandler(communicator, library().errorsReturn));
  Membership membership;
  check(library().commRank(communicator, &membership.rank));
  check(library().commSize(communicator, &membership.size));
  return membership;
}

void allGather(std::span<const std::byte> mine, std::span<std::byte> all) {
  const auto count = static_cast<int>(mine.size());
  check(library().allgather(mine.data(), count, library().byte, all.data(), count, library().byte,
                            communicator));
}

Request send(std::span<const std::byte> bytes, int peer, int tag) {
  MPI_Request request = nullptr;
  check(library().isend(bytes.data(), static_cast<int>(bytes.size()), library().byte, peer, tag,
                        communicator, &request));
  return request;
}

Request receive(std::span<std::byte> bytes, int peer, int tag) {
  MPI_Request request = nullptr;
  check(library().irecv(bytes.data(), static_cast<int>(bytes.size()), library().byte, peer, tag,
                        communicator, &request));
  return request;
}

bool test(Request& request) {
  // MPI frees a request that fails too.
  auto* handle = static_cast<MPI_Request>(std::exchange(request, nullptr));
  int hasEnded = 0;
  check(library().test(&handle, &hasEnded, MPI_STATUS_IGNORE));
  if (hasEnded == 0)
    request = handle;
  return hasEnded != 0;
}

void cancel(Request& request) noexcept {
  if (auto* handle = static_cast<MPI_Request>(std::exchange(request, nullptr))) {
    library().cancel(&handle);
    library().requestFree(&handle);
  }
}

void finalize() noexcept { library().finalize(); }

void abort(int status) noexcept { library().abort(library().world, status); }

} // namespace ingot::mpi
