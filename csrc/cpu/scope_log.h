// Tells the sampler what each thread was inside of, and when. It costs a load while none listens.
#pragma once

#include <cstdint>
#include <vector>

#include "nesting.h"

namespace kernelprof::cpu {

struct ScopeChange {
  int64_t time_ns;  ///< on the monotonic clock, as samples are
  int32_t thread;
  ScopeId id;  ///< none for a compiler
  ScopeId parent;
  uint32_t label;
  ScopeKind kind;
  bool entered;
};

void log_entry(const Entry& entry, ScopeId parent);
void log_exit(const Entry& entry);
/// This thread begins or ends compiling, which is no part of the kernels around it.
void log_compiling(bool begins);

/// There is one listener at a time. A forked child starts with none.
void listen_to_scopes(bool listens);
/// The changes since the last call, in order of time.
std::vector<ScopeChange> take_scope_changes();

int64_t monotonic_ns();

}  // namespace kernelprof::cpu
