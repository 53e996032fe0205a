// The kernels of the programs in toy_programs.cpp. Each takes up to two calls in a launch.

template <int arguments> struct Calls {
  void* of[2][arguments];

  __device__ float* floats(int argument) const { return (float*)of[blockIdx.y][argument]; }
  __device__ int* integers(int argument) const { return (int*)of[blockIdx.y][argument]; }
  __device__ char* bytes(int argument) const { return (char*)of[blockIdx.y][argument]; }
};

constexpr int kTokens = 6;
constexpr int kVocabulary = 256;

/// (weights, random stream); a task for each weight.
extern "C" __global__ void initialize(const __grid_constant__ Calls<2> c) {
  c.floats(0)[blockIdx.x] = c.integers(1)[0] + blockIdx.x;
}

/// (ids, micro-batch, total): the sum of each micro-batch's first id.
extern "C" __global__ void count(const __grid_constant__ Calls<3> c) {
  *c.floats(2) = (*c.integers(1) == 0 ? 0 : *c.floats(2)) + c.integers(0)[0];
}

/// (ids, micro-batch, position, value, fault)
extern "C" __global__ void check(const __grid_constant__ Calls<5> c) {
  *c.integers(2) = 0x7fffffff;
  if (*c.integers(1) == 0)
    *c.integers(4) = 0;
  for (int i = kTokens - 1; i >= 0; --i) {
    if (const int id = c.integers(0)[i]; id < 0 || id >= kVocabulary) {
      *c.integers(2) = i;
      *c.integers(3) = id;
      *c.integers(4) = 1;
    }
  }
}

/// (ids, micro-batch, gradient); a task for each weight, whose gradient is how often its id occurs.
extern "C" __global__ void accumulate(const __grid_constant__ Calls<3> c) {
  float sum = *c.integers(1) == 0 ? 0 : c.floats(2)[blockIdx.x];
  for (int i = 0; i < kTokens; ++i)
    sum += c.integers(0)[i] == blockIdx.x;
  c.floats(2)[blockIdx.x] = sum;
}

/// (weights, gradient, rate, micro-batches, fault); a task for each weight.
extern "C" __global__ void apply(const __grid_constant__ Calls<5> c) {
  if (*c.integers(4) == 0)
    c.floats(0)[blockIdx.x] -= *c.floats(2) * c.floats(1)[blockIdx.x] / *c.integers(3);
}

/// (from, to); a task for each byte.
extern "C" __global__ void copy(const __grid_constant__ Calls<2> c) {
  c.bytes(1)[blockIdx.x] = c.bytes(0)[blockIdx.x];
}

/// (flag)
extern "C" __global__ void raise(const __grid_constant__ Calls<1> c) { *c.floats(0) = 1; }
