#pragma once

#include <map>
#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "cpu/scope_log.h"

namespace kernelprof::cpu {

/// Identifies a nesting of scopes.
using PathId = uint32_t;
constexpr PathId kNoPath = 0;

/// Replays scope changes, to say what was open when a sample was taken.
class OpenScopes {
 public:
  struct Step {
    PathId parent;
    uint32_t label;
    ScopeKind kind;
  };

  void apply(const ScopeChange& change);
  /// A sample does not say which task ran, so outside a call this is what all the thread's tasks
  /// have in common.
  PathId of_thread(int32_t thread) const;
  /// What a pool's thread may be working for: the only call that is open, or failing any, the
  /// only region.
  PathId sole() const;
  /// Outermost first.
  std::vector<Step> steps(PathId path) const;

 private:
  struct Open {
    ScopeId parent;
    int32_t thread;
    PathId path;
    int children = 0;
  };

  PathId path_of(ScopeId id) const;
  PathId extended(PathId path, uint32_t label, ScopeKind kind);
  PathId common(PathId first, PathId second) const;
  void leave(ScopeId id);

  std::vector<Step> steps_{Step{}};
  std::map<std::tuple<PathId, uint32_t, ScopeKind>, PathId> paths_;
  std::map<ScopeId, Open> open_;
  std::unordered_map<int32_t, std::set<ScopeId>> threads_;
  /// The threads that are in a compiler, with the paths of that.
  std::unordered_map<int32_t, PathId> compiling_;
};

}  // namespace kernelprof::cpu
