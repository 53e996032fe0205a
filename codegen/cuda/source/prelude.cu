// What every kernel starts with. Kernels include no header.

// Narrow numbers are only stored and converted; all arithmetic is in f32.
struct bf16 {
  unsigned short bits;
};
struct f16 {
  unsigned short bits;
};
struct e4m3 {
  unsigned char bits;
};
struct e5m2 {
  unsigned char bits;
};

__device__ inline float widen(float x) { return x; }
__device__ inline float widen(bf16 x) { return __uint_as_float(unsigned(x.bits) << 16); }
__device__ inline float widen(f16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
// The fp8 conversions need sm_89, and come only in pairs. Ours is the low one.
__device__ inline float widen(e4m3 x) {
  unsigned pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((unsigned short)x.bits));
  return widen(f16{(unsigned short)pair});
}
__device__ inline float widen(e5m2 x) { return widen(f16{(unsigned short)(x.bits << 8)}); }

// Rounds to nearest, ties to even. fp8 saturates.
template <class T> __device__ T narrow(float x);
template <> __device__ inline float narrow<float>(float x) { return x; }
template <> __device__ inline bf16 narrow<bf16>(float x) {
  // The conversion has no .ftz of its own, and could round a subnormal up to a normal number.
  asm("mul.rn.ftz.f32 %0, %1, 0f3F800000;" : "=f"(x) : "f"(x));
  bf16 rounded;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(x));
  return rounded;
}
template <> __device__ inline f16 narrow<f16>(float x) {
  f16 rounded;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(x));
  return rounded;
}
template <> __device__ inline e4m3 narrow<e4m3>(float x) {
  unsigned short pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0f), "f"(x));
  return {(unsigned char)pair};
}
template <> __device__ inline e5m2 narrow<e5m2>(float x) {
  unsigned short pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0f), "f"(x));
  return {(unsigned char)pair};
}

struct Words {
  unsigned low, high;
};

// Threefry-2x32 with 20 rounds.
__device__ inline Words threefry(Words key, Words counter) {
  constexpr int kRotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  const unsigned keys[3] = {key.low, key.high, key.low ^ key.high ^ 0x1BD11BDAu};
  Words x = {counter.low + keys[0], counter.high + keys[1]};
#pragma unroll
  for (int block = 1; block <= 5; ++block) {
#pragma unroll
    for (int round = 0; round < 4; ++round) {
      x.low += x.high;
      x.high = __funnelshift_l(x.high, x.high, kRotations[(block - 1) % 2 * 4 + round]) ^ x.low;
    }
    x.low += keys[block % 3];
    x.high += keys[(block + 1) % 3] + block;
  }
  return x;
}
