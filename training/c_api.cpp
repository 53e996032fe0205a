#include "runtime/base/refuse.h"
#include "runtime/program/reader.h"

#include <ingot/c_api.h>
#include <ingot/checkpoint.h>

#include <memory>
#include <new>
#include <variant>

// NOLINTBEGIN(readability-identifier-naming): C's names.
struct ingot_program {
  struct Inputs {
    std::vector<ingot::TensorInfo> tensors;
    /// Their names and shapes point into `tensors`.
    std::vector<ingot_input> described;
  };

  ingot::Program program;
  /// By function; the program's own are under "".
  std::map<std::string, Inputs, std::less<>> inputs = {};
};

struct ingot_trainer {
  ingot::Trainer trainer;
  /// The values that the caller was last given a pointer to.
  std::variant<std::vector<float>, std::vector<int32_t>> values = {};
  /// The outputs of the latest `ingot_call`.
  ingot::Outputs called = {};
};
// NOLINTEND(readability-identifier-naming)

namespace {

using namespace ingot;

thread_local std::string messageText;
thread_local const char* lastMessage = "";

ingot_status fail(ingot_status status, const char* message) noexcept {
  try {
    lastMessage = (messageText = message).c_str();
  } catch (const std::bad_alloc&) {
    lastMessage = "out of memory";
  }
  return status;
}

template <class Work> ingot_status guarded(const Work& work) noexcept {
  try {
    work();
    return INGOT_OK;
  } catch (const DamageError& error) {
    return fail(INGOT_DAMAGED, error.what());
  } catch (const InputError& error) {
    return fail(INGOT_BAD_INPUT, error.what());
  } catch (const DivergenceError& error) {
    return fail(INGOT_DIVERGED, error.what());
  } catch (const std::bad_alloc&) {
    return fail(INGOT_FAILED, "out of memory");
  } catch (const std::exception& error) {
    return fail(INGOT_FAILED, error.what());
  } catch (...) {
    return fail(INGOT_FAILED, "an exception of an unknown type");
  }
}

template <class Value> Value* given(Value* pointer, const char* name) {
  if (!pointer)
    refuse("'{}' must not be NULL", name);
  return pointer;
}

template <class Value>
std::span<const Value> array(const void* start, size_t count, const char* name) {
  return {static_cast<const Value*>(count == 0 ? start : given(start, name)), count};
}

std::string_view stepName(const char* step) { return step ? step : ""; }

Feed toFeed(const ingot_feed& feed) {
  const char* name = given(feed.name, "name");
  switch (feed.type) {
  case INGOT_F32:
    return {name, array<float>(feed.elements, feed.count, "elements")};
  case INGOT_I32:
    return {name, array<int32_t>(feed.elements, feed.count, "elements")};
  case INGOT_BOOL:
    return {name, array<uint8_t>(feed.elements, feed.count, "elements")};
  default:
    refuse("the feed '{}' has the type {}, which is not INGOT_F32, INGOT_I32 or INGOT_BOOL", name,
           feed.type);
  }
}

Batch toBatch(const ingot_batch& batch) {
  Batch feeds;
  for (const ingot_feed& feed : array<ingot_feed>(batch.feeds, batch.count, "feeds"))
    feeds.push_back(toFeed(feed));
  return feeds;
}

int32_t typeOf(DType dtype) {
  if (dtype == boolean)
    return INGOT_BOOL;
  return dtype == i32 ? INGOT_I32 : INGOT_F32;
}

void report(const StepResult& from, ingot_step_result* to) {
  if (to)
    *to = {from.step, from.loss, from.gradNorm, from.rate, from.lossScale, from.skipped ? 1 : 0};
}

template <class Number>
void lend(ingot_trainer& trainer, std::vector<Number> lent, const Number** values, size_t* count) {
  given(values, "values");
  *given(count, "count") = lent.size();
  *values = trainer.values.emplace<std::vector<Number>>(std::move(lent)).data();
}

template <class Value>
void show(const std::vector<Value>& shown, const Value** values, size_t* count) {
  *given(values, "values") = shown.data();
  *given(count, "count") = shown.size();
}

void checkHas(const Outputs& outputs, const char* output, std::string_view owner) {
  if (outputs.contains(given(output, "output")))
    return;
  std::string known;
  for (const auto& [name, unused] : outputs)
    known += fmt::format("{}'{}'", known.empty() ? "" : ", ", name);
  refuse("{} has no output '{}'; it has {}", owner, output, known.empty() ? "none" : known);
}

/// Throws an InputError unless `output` is among the results.
Outputs predict(ingot_trainer* trainer, const ingot_batch* batch, const char* output) {
  Outputs outputs = given(trainer, "trainer")->trainer.predict(toBatch(*given(batch, "batch")));
  checkHas(outputs, output, "the program");
  return outputs;
}

void describeInputs(ingot_program::Inputs& inputs, std::vector<TensorInfo> tensors) {
  inputs.tensors = std::move(tensors);
  for (const auto& [name, dtype, shape] : inputs.tensors)
    inputs.described.push_back({name.c_str(), typeOf(dtype), shape.data(), shape.size()});
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming)
const char* ingot_last_error() { return lastMessage; }

ingot_status ingot_program_load(const char* path, ingot_program** program) {
  return guarded([&] {
    *given(program, "program") = nullptr;
    auto loaded =
        std::make_unique<ingot_program>(ingot_program{Program::load(given(path, "path"))});
    describeInputs(loaded->inputs[""], loaded->program.inputs());
    for (const std::string& function : loaded->program.functions())
      describeInputs(loaded->inputs[function], loaded->program.inputsOf(function));
    *program = loaded.release();
  });
}

void ingot_program_free(ingot_program* program) { delete program; }

ingot_status ingot_program_inputs(const ingot_program* program, const ingot_input** inputs,
                                  size_t* count) {
  return guarded([&] {
    show(given(program, "program")->inputs.at("").described, given(inputs, "inputs"), count);
  });
}

ingot_status ingot_function_inputs(const ingot_program* program, const char* function,
                                   const ingot_input** inputs, size_t* count) {
  return guarded([&] {
    functionEntry(rootOf(given(program, "program")->program), given(function, "function"));
    show(program->inputs.at(function).described, given(inputs, "inputs"), count);
  });
}

ingot_status ingot_trainer_create(const ingot_program* program, uint64_t seed, int threads,
                                  ingot_trainer** trainer) {
  return guarded([&] {
    *given(trainer, "trainer") = nullptr;
    *trainer = new ingot_trainer{
        Trainer(given(program, "program")->program, {.seed = seed, .threads = threads})};
  });
}

void ingot_trainer_free(ingot_trainer* trainer) { delete trainer; }

ingot_status ingot_step(ingot_trainer* trainer, const ingot_batch* micro_batches, size_t count,
                        const char* step, ingot_step_result* result) {
  return guarded([&] {
    std::vector<Batch> batches;
    for (const ingot_batch& batch : array<ingot_batch>(micro_batches, count, "micro_batches"))
      batches.push_back(toBatch(batch));
    try {
      report(given(trainer, "trainer")->trainer.accumulate(batches, stepName(step)), result);
    } catch (const DivergenceError& error) {
      report(error.lastStep, result);
      throw;
    }
  });
}

ingot_status ingot_evaluate(ingot_trainer* trainer, const ingot_batch* batch, const char* step,
                            float* loss) {
  return guarded([&] {
    const Batch feeds = toBatch(*given(batch, "batch"));
    *given(loss, "loss") = given(trainer, "trainer")->trainer.evaluate(feeds, stepName(step)).loss;
  });
}

ingot_status ingot_predict(ingot_trainer* trainer, const ingot_batch* batch, const char* output,
                           const float** values, size_t* count) {
  return guarded([&] {
    Outputs outputs = predict(trainer, batch, output);
    lend(*trainer, std::move(outputs.at(output)), values, count);
  });
}

ingot_status ingot_predict_integers(ingot_trainer* trainer, const ingot_batch* batch,
                                    const char* output, const int32_t** values, size_t* count) {
  return guarded([&] {
    const Outputs outputs = predict(trainer, batch, output);
    lend(*trainer, outputs.integers(output), values, count);
  });
}

ingot_status ingot_call(ingot_trainer* trainer, const char* function, const ingot_batch* batch) {
  return guarded([&] {
    given(trainer, "trainer")->called = {};
    trainer->called =
        trainer->trainer.call(given(function, "function"), batch ? toBatch(*batch) : Batch());
  });
}

ingot_status ingot_call_output(const ingot_trainer* trainer, const char* output,
                               const float** values, size_t* count) {
  return guarded([&] {
    checkHas(given(trainer, "trainer")->called, output, "the latest call");
    show(trainer->called.at(output), values, count);
  });
}

ingot_status ingot_call_integers(const ingot_trainer* trainer, const char* output,
                                 const int32_t** values, size_t* count) {
  return guarded([&] {
    checkHas(given(trainer, "trainer")->called, output, "the latest call");
    show(trainer->called.integers(output), values, count);
  });
}

ingot_status ingot_get(ingot_trainer* trainer, const char* path, const float** values,
                       size_t* count) {
  return guarded([&] {
    std::vector<float> found = given(trainer, "trainer")->trainer.get(given(path, "path"));
    lend(*trainer, std::move(found), values, count);
  });
}

ingot_status ingot_set(ingot_trainer* trainer, const char* path, const float* values,
                       size_t count) {
  return guarded([&] {
    given(trainer, "trainer")
        ->trainer.set(given(path, "path"), array<float>(values, count, "values"));
  });
}

ingot_status ingot_get_integers(ingot_trainer* trainer, const char* path, const int32_t** values,
                                size_t* count) {
  return guarded([&] {
    std::vector<int32_t> found =
        given(trainer, "trainer")->trainer.getIntegers(given(path, "path"));
    lend(*trainer, std::move(found), values, count);
  });
}

ingot_status ingot_set_integers(ingot_trainer* trainer, const char* path, const int32_t* values,
                                size_t count) {
  return guarded([&] {
    given(trainer, "trainer")
        ->trainer.setIntegers(given(path, "path"), array<int32_t>(values, count, "values"));
  });
}

ingot_status ingot_set_hyperparameter(ingot_trainer* trainer, const char* name, double value,
                                      const char* step) {
  return guarded([&] {
    given(trainer, "trainer")
        ->trainer.setHyperparameter(given(name, "name"), value, stepName(step));
  });
}

ingot_status ingot_steps_run(const ingot_trainer* trainer, int64_t* steps) {
  return guarded([&] { *given(steps, "steps") = given(trainer, "trainer")->trainer.stepsRun(); });
}

ingot_status ingot_save(const ingot_trainer* trainer, const char* path) {
  return guarded([&] { given(trainer, "trainer")->trainer.save(given(path, "path")); });
}

ingot_status ingot_load(ingot_trainer* trainer, const char* path) {
  return guarded([&] { given(trainer, "trainer")->trainer.load(given(path, "path")); });
}

ingot_status ingot_load_weights(ingot_trainer* trainer, const char* path) {
  return guarded([&] { given(trainer, "trainer")->trainer.loadWeights(given(path, "path")); });
}
// NOLINTEND(readability-identifier-naming)
