#include "runtime/cuda/row_sum.h"

#include <array>

namespace ingot::cuda {

namespace {

constexpr uint32_t kThreads = 256;
constexpr uint64_t kThreadBytes = 16;

/// The driver compiles it. Subnormals are zero, as in all of a program's kernels.
constexpr const char* kSource = R"ptx(
.version 7.0
.target sm_80
.address_size 64
.visible .entry sum_rows(.param .u64 start, .param .u64 stride, .param .u64 bytes,
                         .param .u32 rows, .param .u32 floats) {
  .reg .pred done, real;
  .reg .b32 left, i, j, k, s<4>, t<4>;
  .reg .b64 at, step, offset;
  mov.u32 i, %ctaid.x;
  mov.u32 j, %ntid.x;
  mov.u32 k, %tid.x;
  mad.lo.u32 i, i, j, k;
  mul.wide.u32 offset, i, 16;
  ld.param.u64 step, [bytes];
  setp.ge.u64 done, offset, step;
  @done bra end;
  ld.param.u64 at, [start];
  ld.param.u64 step, [stride];
  ld.param.u32 left, [rows];
  ld.param.u32 k, [floats];
  setp.ne.u32 real, k, 0;
  cvta.to.global.u64 at, at;
  add.u64 at, at, offset;
  ld.global.v4.b32 {s0, s1, s2, s3}, [at];
next:
  add.u64 at, at, step;
  sub.u32 left, left, 1;
  setp.eq.u32 done, left, 0;
  @done bra store;
  ld.global.v4.b32 {t0, t1, t2, t3}, [at];
  @real add.rn.ftz.f32 s0, s0, t0;
  @real add.rn.ftz.f32 s1, s1, t1;
  @real add.rn.ftz.f32 s2, s2, t2;
  @real add.rn.ftz.f32 s3, s3, t3;
  @!real add.u32 s0, s0, t0;
  @!real add.u32 s1, s1, t1;
  @!real add.u32 s2, s2, t2;
  @!real add.u32 s3, s3, t3;
  bra next;
store:
  st.global.v4.b32 [at], {s0, s1, s2, s3};
end:
  ret;
}
)ptx";

} // namespace

RowSum::RowSum() {
  driver().moduleLoadData(module_.slot(), kSource);
  driver().moduleGetFunction(&function_, module_, "sum_rows");
}

void RowSum::launch(format::Element element, CUdeviceptr start, uint64_t stride, uint32_t rows,
                    uint64_t bytes, CUstream stream) const {
  uint32_t floats = element == format::Element::F32 ? 1 : 0;
  std::array<void*, 5> parameters = {&start, &stride, &bytes, &rows, &floats};
  const auto blocks = static_cast<uint32_t>(((bytes / kThreadBytes) + kThreads - 1) / kThreads);
  driver().launchKernel(function_, blocks, 1, 1, kThreads, 1, 1, 0, stream, parameters.data(),
                        nullptr);
}

} // namespace ingot::cuda
