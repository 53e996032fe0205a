// The runtime for C, and for any language that can call C. Link Ingot::runtime.
//
// No function throws. One that can fail returns a status, and `ingot_last_error` then says why.
// Pointers must not be NULL unless a comment allows it. One thread at a time may use a trainer.
#pragma once

// NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C.
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ingot_status {
  INGOT_OK = 0,
  /// A failure while running, such as a full disk.
  INGOT_FAILED = 1,
  /// The request cannot work as given, and has changed nothing.
  INGOT_BAD_INPUT = 2,
  /// A checkpoint is not what was saved. Nothing has changed.
  INGOT_DAMAGED = 3,
  /// Too many steps in a row had gradients that were not finite.
  INGOT_DIVERGED = 4
} ingot_status;

/// Why this thread's latest failing call failed. It lasts until the thread's next failure.
const char* ingot_last_error(void);

/// The elements of an input: `float`, `int32_t`, or `uint8_t` with 0 for false.
enum { INGOT_F32 = 0, INGOT_I32 = 1, INGOT_BOOL = 2 };

/// An input of a program. Its pointers last as long as the program.
typedef struct ingot_input {
  const char* name;
  int32_t type;
  const int64_t* shape;
  size_t rank;
} ingot_input;

/// An input's elements, which stay in the caller's memory.
typedef struct ingot_feed {
  const char* name;
  int32_t type;
  const void* elements;
  size_t count;
} ingot_feed;

typedef struct ingot_batch {
  const ingot_feed* feeds;
  size_t count;
} ingot_batch;

typedef struct ingot_step_result {
  /// Counted from 1.
  int64_t step;
  float loss;
  float grad_norm;
  /// The learning rate.
  float rate;
  float loss_scale;
  /// Not 0 if a gradient or a new weight was not finite, so that no weight changed.
  int32_t skipped;
} ingot_step_result;

typedef struct ingot_program ingot_program;
typedef struct ingot_trainer ingot_trainer;

/// A program file holds native code: trust it as you would an executable.
ingot_status ingot_program_load(const char* path, ingot_program** program);
/// Takes NULL too. The program's trainers stay usable.
void ingot_program_free(ingot_program* program);
/// The inputs that the program reads, by name.
ingot_status ingot_program_inputs(const ingot_program* program, const ingot_input** inputs,
                                  size_t* count);

/// The inputs of one of its named functions.
ingot_status ingot_function_inputs(const ingot_program* program, const char* function,
                                   const ingot_input** inputs, size_t* count);

/// Allocates the program's memory and initialises its weights. 0 threads: one for each core.
ingot_status ingot_trainer_create(const ingot_program* program, uint64_t seed, int threads,
                                  ingot_trainer** trainer);
/// Takes NULL too.
void ingot_trainer_free(ingot_trainer* trainer);

// Where a function takes the name of a `step`, NULL means the program's first.

/// One update from the gradients of `count` micro-batches. `result` may be NULL.
ingot_status ingot_step(ingot_trainer* trainer, const ingot_batch* micro_batches, size_t count,
                        const char* step, ingot_step_result* result);
/// The loss with dropout off.
ingot_status ingot_evaluate(ingot_trainer* trainer, const ingot_batch* batch, const char* step,
                            float* loss);
/// One of the model's outputs with dropout off. The values last until the next call that
/// returns values from this trainer. An integer that no float holds is refused.
ingot_status ingot_predict(ingot_trainer* trainer, const ingot_batch* batch, const char* output,
                           const float** values, size_t* count);
/// The same for an i32 or boolean output, exactly.
ingot_status ingot_predict_integers(ingot_trainer* trainer, const ingot_batch* batch,
                                    const char* output, const int32_t** values, size_t* count);

/// Runs a named function. `batch` may be NULL if the function has no inputs.
ingot_status ingot_call(ingot_trainer* trainer, const char* function, const ingot_batch* batch);
/// An output of the trainer's latest `ingot_call`. The values last until its next one.
ingot_status ingot_call_output(const ingot_trainer* trainer, const char* output,
                               const float** values, size_t* count);
/// The same for an i32 or boolean output, exactly.
ingot_status ingot_call_integers(const ingot_trainer* trainer, const char* output,
                                 const int32_t** values, size_t* count);

/// A parameter or a state by its path. The values last as those of `ingot_predict` do.
ingot_status ingot_get(ingot_trainer* trainer, const char* path, const float** values,
                       size_t* count);
ingot_status ingot_set(ingot_trainer* trainer, const char* path, const float* values, size_t count);
/// The same for an i32 or boolean state, exactly.
ingot_status ingot_get_integers(ingot_trainer* trainer, const char* path, const int32_t** values,
                                size_t* count);
ingot_status ingot_set_integers(ingot_trainer* trainer, const char* path, const int32_t* values,
                                size_t count);
/// Sets a hyperparameter such as "rate" (the learning rate), "weight_decay" or "clip".
ingot_status ingot_set_hyperparameter(ingot_trainer* trainer, const char* name, double value,
                                      const char* step);
ingot_status ingot_steps_run(const ingot_trainer* trainer, int64_t* steps);

/// Writes a checkpoint, a folder that appears whole or not at all.
ingot_status ingot_save(const ingot_trainer* trainer, const char* path);
ingot_status ingot_load(ingot_trainer* trainer, const char* path);
/// Takes only the weights, from a checkpoint or a safetensors file.
ingot_status ingot_load_weights(ingot_trainer* trainer, const char* path);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, readability-identifier-naming)
