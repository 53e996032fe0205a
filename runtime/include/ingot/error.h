#pragma once

#include <stdexcept>

namespace ingot {

/// All that Ingot throws. The message names the cause and, where there is one, the way out.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// The request cannot work as given: a wrong model, bad data, an unknown name, too little memory.
class InputError : public Error {
public:
  using Error::Error;
};

} // namespace ingot
