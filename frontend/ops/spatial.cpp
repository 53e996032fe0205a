#include "frontend/ops/spatial.h"

namespace ingot::detail {
namespace {

/// Any size times this fits 63 bits.
constexpr int64_t kLargestSetting = 1 << 18;

} // namespace

SpatialSite::SpatialSite(std::string_view function, Here here, llvm::ArrayRef<Tensor> operands)
    : OpSite(here, operands), function_(function), x_(use(operands.front())) {
  const Tensor& x = operands.front();
  if (x.dtype() != f32 || x.rank() < 3 || x.rank() > 5)
    reject("f32 [batch, height, width, channels], or one or three spatial axes",
           fmt::format("{} {}", toString(x.dtype()), toString(x.shape())));
}

void SpatialSite::reject(std::string_view expected, std::string_view received) const {
  fail("{} needs {}, but got {}", function_, expected, received);
}

ir::Dims SpatialSite::perAxis(std::string_view what, llvm::ArrayRef<int64_t> given,
                              int64_t least) const {
  if (given.size() != 1 && std::ssize(given) != axes())
    reject(fmt::format("{} for each spatial axis of {}", what, ir::describe(ir::shapeOf(x_))),
           ir::describe(given));
  for (const int64_t number : given)
    if (number < least || number > kLargestSetting)
      reject(fmt::format("{} from {} to {}", what, least, kLargestSetting), std::to_string(number));
  return given.size() == 1 ? ir::Dims(axes(), given.front()) : ir::Dims(given);
}

void SpatialSite::countWindows(llvm::MutableArrayRef<ir::Slide> slides, bool ceilMode) const {
  for (auto [slide, length] : llvm::zip_equal(slides, ir::spatialOf(x_))) {
    const int64_t span = (slide.size - 1) * slide.dilation + 1;
    const int64_t room = length + 2 * slide.padding + (ceilMode ? slide.stride - 1 : 0);
    if (span > room)
      reject(fmt::format("a window that fits into {} with a padding of {} (channels come last)",
                         ir::describe(ir::shapeOf(x_)), slide.padding),
             fmt::format("one that spans {}", span));
    slide.count = (room - span) / slide.stride + 1;
    if (ceilMode && (slide.count - 1) * slide.stride >= length + slide.padding)
      --slide.count;
  }
}

void SpatialSite::checkWindows(llvm::ArrayRef<ir::Slide> slides, int64_t channels) const {
  ir::Dims windows = {ir::shapeOf(x_).front(), channels};
  ir::Dims padded = windows;
  for (const ir::Slide& slide : slides) {
    windows.insert(windows.end() - 1, {slide.count, slide.size});
    padded.insert(padded.end() - 1, slide.padding + slide.end());
  }
  checkShape(padded);
  checkShape(windows);
}

} // namespace ingot::detail
