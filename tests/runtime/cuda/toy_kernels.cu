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

#ifdef PRODUCT
// PRODUCT lists the four numbers of each of the three views, the offset of the
// bias, and the two `format::Element`s.
constexpr int kProduct[] = {PRODUCT};
template <int index> constexpr int kOf = kProduct[index];

template <int first> __device__ int at(int batch, int row, int column) {
  return kOf<first> + batch * kOf<first + 1> + row * kOf<first + 2> + column * kOf<first + 3>;
}

template <int element> __device__ float load(const char* bytes, int at) {
  if (element == 0)
    return ((const float*)bytes)[at];
  const unsigned short bits = ((const unsigned short*)bytes)[at];
  float value = __uint_as_float(unsigned(bits) << 16);
  if (element == 2)
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

template <int element> __device__ void store(char* bytes, int at, float value) {
  if (element == 0)
    ((float*)bytes)[at] = value;
  else if (element == 1)
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(((unsigned short*)bytes)[at]) : "f"(value));
  else
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(((unsigned short*)bytes)[at]) : "f"(value));
}

/// (lhs, rhs, bias, result, flag); a task for each element of the result.
extern "C" __global__ void product(const __grid_constant__ Calls<5> c) {
  const int batch = blockIdx.x / 12, row = blockIdx.x / 4 % 3, column = blockIdx.x % 4;
  float sum = kOf<12> < 0 ? 0 : load<kOf<14>>(c.bytes(2), kOf<12> + column);
  for (int k = 0; k < 5; ++k)
    sum += load<kOf<13>>(c.bytes(0), at<0>(batch, row, k)) *
           load<kOf<13>>(c.bytes(1), at<4>(batch, k, column));
  store<kOf<14>>(c.bytes(3), at<8>(batch, row, column), sum);
  *c.floats(4) = 1;
}
#endif
