// All of Ingot: the tensor language, layers, optimizers, the compiler and the runtime.
#pragma once

#include <ingot/compile.h>
#include <ingot/debug.h>
#include <ingot/decoding.h>
#include <ingot/embedding_bag.h>
#include <ingot/experts.h>
#include <ingot/functions.h>
#include <ingot/graph.h>
#include <ingot/init.h>
#include <ingot/lora.h>
#include <ingot/losses.h>
#include <ingot/models/gpt.h>
#include <ingot/models/llama.h>
#include <ingot/models/zoo.h>
#include <ingot/nn.h>
#include <ingot/ops.h>
#include <ingot/optimizer.h>
#include <ingot/parallel.h>
#include <ingot/recurrent.h>
#include <ingot/regions.h>
#include <ingot/runtime.h>
#include <ingot/scope.h>
#include <ingot/state.h>
#include <ingot/tensor.h>
#include <ingot/transformer.h>
#include <ingot/vision.h>
