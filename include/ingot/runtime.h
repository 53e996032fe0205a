// All that runs a compiled program. It needs no compiler: link Ingot::runtime.
#pragma once

// IWYU pragma: begin_exports
#include <ingot/batch.h>
#include <ingot/chat.h>
#include <ingot/checkpoint.h>
#include <ingot/data.h>
#include <ingot/decoder.h>
#include <ingot/error.h>
#include <ingot/estimate.h>
#include <ingot/inspect.h>
#include <ingot/layout.h>
#include <ingot/log.h>
#include <ingot/machine.h>
#include <ingot/open_data.h>
#include <ingot/pretrained.h>
#include <ingot/profile.h>
#include <ingot/program.h>
#include <ingot/ranks.h>
#include <ingot/replay.h>
#include <ingot/report.h>
#include <ingot/sample.h>
#include <ingot/schedule.h>
#include <ingot/state_dict.h>
#include <ingot/tensor_data.h>
#include <ingot/tensorboard.h>
#include <ingot/token_file.h>
#include <ingot/tokenizer.h>
#include <ingot/train.h>
#include <ingot/trainer.h>
#include <ingot/types.h>
#include <ingot/warnings.h>
// IWYU pragma: end_exports
