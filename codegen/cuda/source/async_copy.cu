// Copies 16 aligned bytes to shared memory. Without `exists` it reads nothing and writes zeros.
__device__ inline void copyChunkAsync(void* to, const void* from, bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(unsigned(__cvta_generic_to_shared(to))), "l"(__cvta_generic_to_global(from)),
                 "r"(exists ? 16 : 0)
               : "memory");
}
