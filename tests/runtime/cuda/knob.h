#pragma once

#include <cstdlib>
#include <string>

namespace ingot::test {

/// Sets a variable of the environment, such as the simulated GPU reads, for as long as it lives.
class Knob {
public:
  Knob(const char* name, const std::string& value) : name_(name) { setenv(name, value.c_str(), 1); }
  Knob(const Knob&) = delete;
  Knob& operator=(const Knob&) = delete;
  ~Knob() { unsetenv(name_); }

private:
  const char* name_;
};

} // namespace ingot::test
