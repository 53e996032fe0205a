// Trains a compiled program from C, saves it, and predicts from the checkpoint. It links only the
// runtime; model.cpp makes the program.
#include <ingot/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 32 };

static void check(ingot_status status) {
  if (status != INGOT_OK) {
    fprintf(stderr, "error: %s\n", ingot_last_error());
    exit(status == INGOT_BAD_INPUT ? 2 : 1);
  }
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: c_train PROGRAM CHECKPOINT\n", stderr);
    return 2;
  }
  ingot_program* program = NULL;
  check(ingot_program_load(argv[1], &program));

  // A parabola between -1 and 1.
  float x[POINTS];
  float y[POINTS];
  for (int i = 0; i < POINTS; ++i) {
    x[i] = (float)(2 * i) / (POINTS - 1) - 1;
    y[i] = x[i] * x[i];
  }
  const ingot_feed feeds[] = {{"x", INGOT_F32, x, POINTS}, {"y", INGOT_F32, y, POINTS}};
  const ingot_batch batch = {feeds, 2};

  ingot_trainer* trainer = NULL;
  check(ingot_trainer_create(program, /*seed=*/1, /*threads=*/1, &trainer));
  ingot_step_result result = {0};
  while (result.step < 1000)
    check(ingot_step(trainer, &batch, 1, NULL, &result));
  check(ingot_save(trainer, argv[2]));
  ingot_trainer_free(trainer);

  // Another trainer, as another process would make one. To predict it needs only "x".
  check(ingot_trainer_create(program, 0, 1, &trainer));
  check(ingot_load_weights(trainer, argv[2]));
  const ingot_batch question = {feeds, 1};
  const float* curve = NULL;
  size_t count = 0;
  check(ingot_predict(trainer, &question, "curve", &curve, &count));
  float error = 0;
  for (size_t i = 0; i < count; ++i)
    error += (curve[i] - y[i]) * (curve[i] - y[i]) / POINTS;
  printf("loss %.6f after training, error %.6f from the checkpoint\n", result.loss, error);

  ingot_trainer_free(trainer);
  ingot_program_free(program);
  return count == POINTS && error < 1e-3F ? 0 : 1;
}
