#include "cpu/open_scopes.h"

#include <algorithm>

namespace kernelprof::cpu {

PathId OpenScopes::path_of(ScopeId id) const {
  const auto found = open_.find(id);
  return found == open_.end() ? kNoPath : found->second.path;
}

PathId OpenScopes::extended(PathId path, uint32_t label, ScopeKind kind) {
  const auto [longer, is_new] =
      paths_.try_emplace({path, label, kind}, static_cast<PathId>(steps_.size()));
  if (is_new) steps_.push_back({path, label, kind});
  return longer->second;
}

PathId OpenScopes::common(PathId first, PathId second) const {
  while (first != second) {
    PathId& newer = first > second ? first : second;
    newer = steps_[newer].parent;
  }
  return first;
}

void OpenScopes::apply(const ScopeChange& change) {
  if (change.id == kNoScope) {
    compiling_.erase(change.thread);
    if (change.entered) {
      compiling_.emplace(change.thread, extended(of_thread(change.thread), 0, change.kind));
    }
  } else if (change.entered) {
    const PathId path = extended(path_of(change.parent), change.label, change.kind);
    if (const auto parent = open_.find(change.parent); parent != open_.end()) {
      ++parent->second.children;
    }
    open_[change.id] = {change.parent, change.thread, path};
    threads_[change.thread].insert(change.id);
  } else {
    leave(change.id);
  }
}

void OpenScopes::leave(ScopeId id) {
  const auto node = open_.extract(id);
  if (!node) return;
  const Open& left = node.mapped();
  threads_[left.thread].erase(id);
  if (threads_[left.thread].empty()) threads_.erase(left.thread);
  if (const auto parent = open_.find(left.parent); parent != open_.end()) {
    parent->second.children += left.children - 1;
  }
  // Those inside it go on without it. A parent's id is the smaller, so its path is new by then.
  for (auto later = open_.upper_bound(id); left.children && later != open_.end(); ++later) {
    Open& open = later->second;
    if (open.parent == id) open.parent = left.parent;
    const Step last = steps_[open.path];
    open.path = extended(path_of(open.parent), last.label, last.kind);
  }
}

PathId OpenScopes::of_thread(int32_t thread) const {
  if (const auto found = compiling_.find(thread); found != compiling_.end()) return found->second;
  const auto found = threads_.find(thread);
  if (found == threads_.end()) return kNoPath;
  PathId path = path_of(*found->second.rbegin());
  if (steps_[path].kind == ScopeKind::kFunction) return path;
  for (const ScopeId id : found->second) {
    if (const Open& open = open_.at(id); !open.children) path = common(path, open.path);
  }
  return path;
}

PathId OpenScopes::sole() const {
  std::set<PathId> calls, regions;
  for (const auto& entry : threads_) {
    const PathId path = of_thread(entry.first);
    (steps_[path].kind == ScopeKind::kFunction ? calls : regions).insert(path);
  }
  const std::set<PathId>& candidates = calls.empty() ? regions : calls;
  return candidates.size() == 1 ? *candidates.begin() : kNoPath;
}

std::vector<OpenScopes::Step> OpenScopes::steps(PathId path) const {
  std::vector<Step> found;
  for (; path != kNoPath; path = found.back().parent) found.push_back(steps_.at(path));
  std::reverse(found.begin(), found.end());
  return found;
}

}  // namespace kernelprof::cpu
