#include "python/binding/binding.h"
#include "python/binding/dlpack.h"
#include "runtime/base/refuse.h"
#include "training/run/origin.h"

#include <ingot/model_metadata.h>
#include <ingot/state_dict.h>
#include <unistd.h>

#include <mutex>

namespace ingot::python {
namespace {

using namespace nb::literals;
namespace fs = std::filesystem;

template <class Element>
nb::object exportVector(std::vector<Element> elements, std::string_view type, const Shape& shape) {
  const auto owner = std::make_shared<std::vector<Element>>(std::move(elements));
  return exportTensor({owner, owner->data()}, type, shape);
}

/// A Trainer that Python's threads take turns at, each without the interpreter's lock.
class SharedTrainer {
public:
  SharedTrainer(const Program& program, const Flags& flags)
      : program_(program), inputs_(program.inputs()),
        needsWeights_(program.metadata().contains(kNeedsWeightsKey)) {
    const RunOptions options = optionsOf(flags);
    inTurn([&] {
      trainer_ = std::make_unique<Trainer>(program, options.trainer);
      for (const auto& [name, value] : options.hyperparameters)
        trainer_->setHyperparameter(name, value);
    });
  }
  SharedTrainer(const SharedTrainer&) = delete;
  SharedTrainer& operator=(const SharedTrainer&) = delete;
  ~SharedTrainer() {
    // A child of fork has none of the threads that the trainer would wait for.
    if (getpid() != process_)
      std::ignore = trainer_.release();
  }

  StepResult step(const std::vector<nb::dict>& microBatches, std::optional<double> rate) {
    const std::vector<Arrays> arrays(microBatches.begin(), microBatches.end());
    StepResult result;
    inTurn([&] {
      std::vector<ArrayBatch> converted;
      std::vector<Batch> batches;
      onAllRanks([&] {
        for (const Arrays& each : arrays)
          batches.push_back(converted.emplace_back(inputs_, each.views()).batch());
      });
      Trainer& trainer = loaded();
      if (!rate) {
        result = trainer.accumulate(batches);
        return;
      }
      const double former = trainer.hyperparameter("rate");
      trainer.setHyperparameter("rate", *rate);
      try {
        result = trainer.accumulate(batches);
      } catch (const InputError&) {
        trainer.setHyperparameter("rate", former);
        throw;
      }
    });
    return result;
  }

  Evaluation evaluate(const nb::dict& batch) {
    Evaluation result;
    withBatch(batch, [&](const Batch& feeds) { result = loaded().evaluate(feeds); });
    return result;
  }

  nb::dict predict(const nb::dict& batch) {
    Outputs outputs;
    withBatch(batch, [&](const Batch& feeds) { outputs = loaded().predict(feeds); });
    nb::dict tensors;
    for (const auto& [name, dtype, shape] : predictionsOf(program_)) {
      if (dtype == i32) {
        tensors[name.c_str()] = exportVector(outputs.integers(name), "int32", shape);
      } else if (dtype == boolean) {
        const std::vector<int32_t>& truths = outputs.integers(name);
        tensors[name.c_str()] =
            exportVector(std::vector<uint8_t>(truths.begin(), truths.end()), "bool", shape);
      } else {
        tensors[name.c_str()] = exportVector(std::move(outputs.at(name)), "float32", shape);
      }
    }
    return tensors;
  }

  nb::dict stateDict(bool inF32) {
    StateDict state;
    inTurn([&] { state = stateDictOf(loaded(), {inF32 ? std::optional(f32) : std::nullopt}); });
    nb::dict tensors;
    for (const ModuleTensor& tensor : state)
      tensors[tensor.key.c_str()] = exportTensor(tensor.elements, tensor.type, tensor.shape);
    return tensors;
  }

  nb::object gradient(const std::string& key) {
    const StateDict state = describeStateDict(program_.metadata());
    const auto tensor = std::ranges::find(state, key, &ModuleTensor::key);
    if (tensor == state.end())
      refuse("the module's state dict has no key '{}'", key);
    std::vector<float> values;
    inTurn([&] { values = loaded().gradient(tensor->path); });
    return exportVector(std::move(values), "float32", tensor->shape);
  }

  void loadStateDict(const nb::dict& tensors, bool strict) {
    const Arrays arrays(tensors);
    loadWith(strict, [&](const WeightsOptions& options) {
      StateDict state;
      for (const ArrayView& array : arrays.views())
        state.push_back({array.name, array.type, array.shape,
                         std::const_pointer_cast<void>(denseElements(array))});
      ingot::loadStateDict(*trainer_, state, options);
    });
  }

  void loadWeights(const fs::path& path, bool strict) {
    loadWith(strict, [&](const WeightsOptions& options) { trainer_->loadWeights(path, options); });
  }

  CheckpointInfo load(const fs::path& path) {
    CheckpointInfo info;
    loadWith(true, [&](const WeightsOptions& /*options*/) {
      info = trainer_->load(path, {.changedKeys = incidentalKeys(program_.metadata())});
    });
    return info;
  }

  CheckpointInfo save(const fs::path& path, const Metadata& metadata) {
    CheckpointInfo info;
    inTurn([&] { info = loaded().save(path, {metadata}); });
    return info;
  }

  double hyperparameter(const std::string& name) {
    double value = 0;
    inTurn([&] { value = trainer_->hyperparameter(name); });
    return value;
  }

  void setHyperparameter(const std::string& name, double value) {
    inTurn([&] { trainer_->setHyperparameter(name, value); });
  }

  int dataRank() {
    int position = 0;
    inTurn([&] { position = trainer_->dataRank(); });
    return position;
  }

  int64_t steps() {
    int64_t steps = 0;
    inTurn([&] { steps = trainer_->stepsRun(); });
    return steps;
  }

private:
  void inTurn(const std::function<void()>& work) {
    if (getpid() != process_)
      throw Error("a trainer cannot be used after a fork; make it in the process that uses it");
    runUnlocked([&] {
      const std::scoped_lock turn(mutex_);
      work();
    });
  }

  /// If one rank's batch is refused, none goes on to wait for that rank.
  void onAllRanks(const std::function<void()>& work) const {
    if (ranks_ > 1)
      together(work, trainer_->timeoutSeconds());
    else
      work();
  }

  void withBatch(const nb::dict& batch, const std::function<void(const Batch&)>& work) {
    const Arrays arrays(batch);
    inTurn([&] {
      std::optional<ArrayBatch> converted;
      onAllRanks([&] { converted.emplace(inputs_, arrays.views()); });
      work(converted->batch());
    });
  }

  void loadWith(bool strict, const std::function<void(const WeightsOptions&)>& load) {
    inTurn([&] {
      load({.allowMissing = !strict, .allowUnused = !strict});
      needsWeights_ = false;
    });
  }

  Trainer& loaded() {
    if (needsWeights_)
      refuse("the program holds no weights; give it weights='{}', or load a checkpoint",
             program_.metadata().at(kNeedsWeightsKey));
    return *trainer_;
  }

  Program program_;
  std::vector<TensorInfo> inputs_;
  int ranks_ = program_.ranks();
  pid_t process_ = getpid();
  std::mutex mutex_;
  /// The program is of a Hugging Face folder, and has only random weights so far.
  bool needsWeights_;
  std::unique_ptr<Trainer> trainer_;
};

} // namespace

void bindTrainer(nb::module_& module) {
  nb::class_<SharedTrainer>(module, "Trainer")
      .def(nb::init<const Program&, const Flags&>(), "program"_a, "flags"_a)
      .def("step", &SharedTrainer::step, "micro_batches"_a, "lr"_a.none())
      .def("evaluate", &SharedTrainer::evaluate, "batch"_a)
      .def("predict", &SharedTrainer::predict, "batch"_a)
      .def("state_dict", &SharedTrainer::stateDict, "f32"_a)
      .def("gradient", &SharedTrainer::gradient, "key"_a)
      .def("load_state_dict", &SharedTrainer::loadStateDict, "tensors"_a, "strict"_a)
      .def("load_weights", &SharedTrainer::loadWeights, "path"_a, "strict"_a)
      .def("load", &SharedTrainer::load, "path"_a)
      .def("save", &SharedTrainer::save, "path"_a, "metadata"_a)
      .def("hyperparameter", &SharedTrainer::hyperparameter, "name"_a)
      .def("set_hyperparameter", &SharedTrainer::setHyperparameter, "name"_a, "value"_a)
      .def("data_rank", &SharedTrainer::dataRank)
      .def("steps", &SharedTrainer::steps);
}

} // namespace ingot::python
