// RUN: ingot-opt %s --ingot-segment-scans | FileCheck %s --implicit-check-not=segments

!token = tensor<i32>
!v = tensor<4xf32>

// The forward pass hands its carry from one segment to the next.
// CHECK: ingot.scan 2 :
// CHECK: %[[MIDDLE:.*]] = ingot.last
// CHECK: ingot.scan 3 :
// CHECK: ingot.carry {{.*}}, %[[MIDDLE]]
// CHECK: ingot.unstack {{.*}} {first = 2 : i64}

// The backward pass runs the last segment again from that carry, and reads the copy's values.
// CHECK: ingot.scan 3 {ingot.backward}
// CHECK: ingot.carry {{.*}}, %[[MIDDLE]]
// CHECK: %[[AGAIN:.*]] = ingot.mul
// CHECK: %[[END:.*]] = ingot.end_scan
// CHECK: ingot.scan 3 reverse after %[[END]]
// CHECK: ingot.add {{.*}}, %[[AGAIN]]
// CHECK: %[[HALFWAY:.*]] = ingot.last
// CHECK: ingot.scan 2 {ingot.backward}
// CHECK: ingot.carry {{.*}}, %arg1
// CHECK: ingot.scan 2 reverse
// CHECK: ingot.carry {{.*}}, %[[HALFWAY]]
func.func @marked(%xs: tensor<5x4xf32>, %first: !v) -> !v {
  %s = ingot.scan 5 {ingot.segments = 2} : () -> !token
  %h = ingot.carry %s, %first : (!token, !v) -> !v
  %x = ingot.unstack %s, %xs : (!token, tensor<5x4xf32>) -> !v
  %next = ingot.mul %h, %x : !v
  %end = ingot.end_scan %s (%h) next (%next) : (!token, !v, !v) -> !token
  %y = ingot.last %end, %h : (!token, !v) -> !v
  %r = ingot.scan 5 reverse after %end {ingot.backward} : (!token) -> !token
  %g = ingot.carry %r, %y {ingot.backward} : (!token, !v) -> !v
  %earlier = ingot.add %g, %next {ingot.backward} : !v
  %done = ingot.end_scan %r (%g) next (%earlier) {ingot.backward} : (!token, !v, !v) -> !token
  %dx = ingot.last %done, %g {ingot.backward} : (!token, !v) -> !v
  return %dx : !v
}
