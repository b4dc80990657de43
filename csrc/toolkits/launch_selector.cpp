#include "toolkits/launch_selector.h"

#include <fnmatch.h>

#include "names.h"

namespace kernelprof {

bool LaunchSelector::matches(uint32_t symbol_id, uint32_t label) const {
  const std::string& symbol = symbols().at(symbol_id);
  const std::string name = readable_name(symbol);
  // A collective that is replayed on one rank waits for ever for the others.
  const bool collective = name.rfind("nccl", 0) == 0;
  if (options_.kernels.empty()) return !collective;
  for (const std::string& glob : options_.kernels) {
    if (collective && glob.find("nccl") == std::string::npos) continue;
    for (const std::string& text : {name, demangle(symbol), symbol, labels().at(label)}) {
      if (text.empty()) continue;
      if (text == glob || fnmatch(glob.c_str(), text.c_str(), FNM_NOESCAPE) == 0) return true;
    }
  }
  return false;
}

bool LaunchSelector::select(uint32_t symbol, const Attribution& scope) {
  // A decorated function's name selects what it launches, but only a kernel's renames it.
  const uint32_t label = scope.kind != ScopeKind::kRegion ? scope.label : 0;
  const bool renamed = scope.kind == ScopeKind::kKernel;
  std::lock_guard lock(mutex_);
  auto [match, is_new] = matches_.try_emplace({symbol, label});
  if (is_new) match->second = matches(symbol, label);
  if (!match->second) return false;
  const uint64_t earlier = launches_[{symbol, renamed ? label : 0}]++;
  return earlier >= options_.skip && (!options_.limit || earlier - options_.skip < *options_.limit);
}

}  // namespace kernelprof
