// N neighbouring elements in the registers of one thread.
template <class T, int N> struct Pack {
  __device__ T& operator[](int i) { return elements[i]; }
  __device__ const T& operator[](int i) const { return elements[i]; }

  T elements[N];
};

// Accesses go through these types, which the compiler never splits into narrower ones.
template <int Bytes> struct Access;
template <> struct Access<1> {
  using Type = unsigned char;
};
template <> struct Access<2> {
  using Type = unsigned short;
};
template <> struct Access<4> {
  using Type = unsigned;
};
template <> struct Access<8> {
  using Type = uint2;
};
template <> struct Access<16> {
  using Type = uint4;
};

// N elements, in aligned accesses of Width elements.
template <int N, int Width = N, class T> __device__ __forceinline__ Pack<T, N> load(const T* from) {
  using Bits = typename Access<Width * sizeof(T)>::Type;
  Pack<T, N> pack;
#pragma unroll
  for (int i = 0; i < N; i += Width) {
    const Bits bits = *reinterpret_cast<const Bits*>(from + i);
    memcpy(&pack[i], &bits, sizeof bits);
  }
  return pack;
}

template <int Width, class T, int N>
__device__ __forceinline__ void store(T* to, const Pack<T, N>& pack) {
  using Bits = typename Access<Width * sizeof(T)>::Type;
#pragma unroll
  for (int i = 0; i < N; i += Width) {
    Bits bits;
    memcpy(&bits, &pack[i], sizeof bits);
    *reinterpret_cast<Bits*>(to + i) = bits;
  }
}
