// The flags that say which model is meant.
#pragma once

#include "tools/ingot/zoo.h"
#include "tools/shared/flag.h"

#include <optional>
#include <string>
#include <vector>

namespace ingot::cli {

struct ModelChoice {
  /// A preset or a Hugging Face folder.
  std::string name;
  /// KEY=VALUE
  std::vector<std::string> settings;
  std::string tokenizer;
  std::optional<int64_t> seq;
  std::optional<int64_t> batch;
  bool documents = false;
  bool fromScratch = false;
  std::optional<int64_t> loraRank;
  std::optional<double> loraAlpha;

  /// --model, --set and --tokenizer.
  std::vector<Flag> flags();
  /// The others, which only matter to a model that is compiled.
  std::vector<Flag> trainingFlags();

  /// `--weights`, if that is `given`, or else the model's own. Empty if it starts afresh.
  std::string weights(const std::string& given) const;
  /// The same for a command that trains nothing, where `--from-scratch` only describes the run.
  std::string trainedWeights(const std::string& given) const {
    return given.empty() ? weights({}) : given;
  }
  /// The named model or, without one, that in the metadata of some weights; with all overrides.
  std::unique_ptr<Model> model(const Metadata& origin = {}) const;

private:
  bool namesFolder() const;
  std::unique_ptr<Model> named() const;
  void chooseTokenizer(Model& model, const Model* trained, const Metadata& origin) const;
  void chooseLora(Model& model, const Model* trained) const;
};

} // namespace ingot::cli
