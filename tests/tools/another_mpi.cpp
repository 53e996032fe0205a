// All of MPICH that a host program must show for Ingot to know it.

#include <cstdio>

// NOLINTNEXTLINE(readability-identifier-naming): MPI's name.
extern "C" [[gnu::visibility("default")]] int MPI_Get_library_version(char* version, int* length) {
  *length = std::sprintf(version, "MPICH Version: 4.0.2\nMPICH Device: ch4\n");
  return 0;
}
