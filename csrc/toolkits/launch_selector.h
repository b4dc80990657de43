#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "toolkits/toolkit.h"

namespace kernelprof {

/// Chooses the launches that get counters. Each specialisation of a kernel is counted by itself.
class LaunchSelector {
 public:
  explicit LaunchSelector(const CounterOptions& options) : options_(options) {}

  /// Counts one launch, made in `scope`.
  bool select(uint32_t symbol, const Attribution& scope);

 private:
  using SymbolAndLabel = std::pair<uint32_t, uint32_t>;

  bool matches(uint32_t symbol, uint32_t label) const;

  const CounterOptions options_;
  std::mutex mutex_;
  std::map<SymbolAndLabel, bool> matches_;
  std::map<SymbolAndLabel, uint64_t> launches_;
};

}  // namespace kernelprof
