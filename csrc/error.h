#pragma once

#include <stdexcept>

namespace kernelprof {

/// Any failure of the core. The message names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kernelprof
