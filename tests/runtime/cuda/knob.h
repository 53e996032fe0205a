#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace ingot::test {

/// Sets a variable of the environment, such as the simulated GPU reads, for as long as it lives.
class Knob {
public:
  Knob(const char* name, const std::string& value) : name_(name) {
    if (const char* former = std::getenv(name))
      former_ = former;
    setenv(name, value.c_str(), 1);
  }
  Knob(const Knob&) = delete;
  Knob& operator=(const Knob&) = delete;
  ~Knob() { former_ ? setenv(name_, former_->c_str(), 1) : unsetenv(name_); }

private:
  const char* name_;
  std::optional<std::string> former_;
};

} // namespace ingot::test
