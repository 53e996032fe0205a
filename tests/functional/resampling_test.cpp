#include "tests/functional/cases.h"

namespace ingot::test {
namespace {

const Cases kCases = {
    {"nearest",
     [](In in) { return interpolate(in("image"), {8, 3}, {.mode = Interpolation::nearest}); }},
    {"nearestExact",
     [](In in) { return interpolate(in("image"), {3, 9}, {.mode = Interpolation::nearestExact}); }},
    {"linear", [](In in) { return interpolate(in("line"), 20, {.mode = Interpolation::linear}); }},
    {"bilinear",
     [](In in) { return interpolate(in("image"), {7, 4}, {.mode = Interpolation::linear}); }},
    {"bilinearCorners",
     [](In in) {
       return interpolate(in("image"), {1, 9},
                          {.mode = Interpolation::linear, .alignCorners = true});
     }},
    {"bilinearAntialias",
     [](In in) {
       return interpolate(in("image"), {2, 2}, {.mode = Interpolation::linear, .antialias = true});
     }},
    {"bicubic",
     [](In in) { return interpolate(in("image"), {7, 4}, {.mode = Interpolation::cubic}); }},
    {"bicubicCorners",
     [](In in) {
       return interpolate(in("image"), {3, 7},
                          {.mode = Interpolation::cubic, .alignCorners = true});
     }},
    {"bicubicAntialias",
     [](In in) {
       return interpolate(in("image"), {7, 3}, {.mode = Interpolation::cubic, .antialias = true});
     }},
    {"trilinear",
     [](In in) { return interpolate(in("volume"), {2, 5, 4}, {.mode = Interpolation::linear}); }},
    {"trilinearWhole",
     [](In in) { return interpolate(in("volume"), {6, 4, 6}, {.mode = Interpolation::linear}); }},
    {"linearByScale",
     [](In in) {
       return interpolate(in("line"), 14, {.mode = Interpolation::linear, .scales = {1.3}});
     }},
    {"maxPool3d", [](In in) { return maxPool(in("volume"), {2, Spatial{1, 2, 1}, {1, 0, 1}}); }},
    {"maxPoolDilated",
     [](In in) {
       return maxPool(in("line"), {.kernel = 3, .padding = 1, .ceilMode = true, .dilation = 2});
     }},
    {"maxPoolIndices",
     [](In in) { return maxPoolWithIndices(in("image"), {.ceilMode = true}).indices; }},
    {"averagePool3d",
     [](In in) { return averagePool(in("volume"), {{2, 3, 2}, 1, {0, 1, 1}, false}); }},
    {"averagePoolCeil",
     [](In in) {
       return averagePool(in("image"),
                          {.kernel = 3, .stride = Spatial{3, 2}, .padding = 1, .ceilMode = true});
     }},
    {"adaptiveAverage", [](In in) { return adaptiveAveragePool(in("image"), {3, 8}); }},
    {"adaptiveAverageWide", [](In in) { return adaptiveAveragePool(in("line"), 2); }},
    {"adaptiveAverageWhole", [](In in) { return adaptiveAveragePool(in("volume"), {1, 2, 3}); }},
    {"adaptiveMax",
     [](In in) {
       return adaptiveMaxPool(round(in("volume")) + (in("volume") - stopGradient(in("volume"))), 2);
     }},
    {"im2col", [](In in) { return im2col(in("image"), {{2, 3}, 3, 1, {2, 1}}); }},
    {"col2im", [](In in) { return col2im(in("columns"), {3, 5}, {{2, 3}, {1, 2}, {0, 1}}); }},
    {"gridZeros",
     [](In in) {
       return gridSample(in("image"), in("grid"),
                         {Interpolation::linear, GridPadding::zeros, false});
     }},
    {"gridBorder",
     [](In in) {
       return gridSample(in("image"), in("grid"),
                         {Interpolation::linear, GridPadding::border, true});
     }},
    {"gridReflection",
     [](In in) {
       return gridSample(in("image"), in("grid"),
                         {Interpolation::linear, GridPadding::reflection, false});
     }},
    {"gridNearest",
     [](In in) {
       return gridSample(in("image"), in("grid"),
                         {Interpolation::nearest, GridPadding::reflection, true});
     }},
    {"gridCubic",
     [](In in) {
       return gridSample(in("image"), in("grid"),
                         {Interpolation::cubic, GridPadding::border, false});
     }},
    {"grid3d",
     [](In in) {
       return gridSample(in("volume"), reshape(transpose(in("a")), {1, 1, 1, 4, 3}) / 3,
                         {.alignCorners = true});
     }},
};

TEST_AGAINST_PYTORCH(Resampling, "resampling", kCases, Bound::perTensor)

} // namespace
} // namespace ingot::test
