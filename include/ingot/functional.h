// The functions that users of PyTorch expect; docs/functional.md has them by PyTorch's names.
//
// ingot.h leaves this header out, so that `sign`, `stack` and the rest stay free as names of your
// own in a program that does not include it.
#pragma once

#include <ingot/functional/activations.h>
#include <ingot/functional/cumulative.h>
#include <ingot/functional/einsum.h>
#include <ingot/functional/elementwise.h>
#include <ingot/functional/indexing.h>
#include <ingot/functional/integers.h>
#include <ingot/functional/losses.h>
#include <ingot/functional/order.h>
#include <ingot/functional/random.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/resampling.h>
#include <ingot/functional/scope_of.h>
#include <ingot/functional/shapes.h>
