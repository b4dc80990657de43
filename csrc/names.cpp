#include "names.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace kernelprof {

uint32_t NameTable::intern(std::string_view text) {
  std::lock_guard lock(mutex_);
  if (auto known = ids_.find(text); known != ids_.end()) return known->second;
  const auto id = static_cast<uint32_t>(texts_.size());
  ids_.emplace(texts_.emplace_back(text), id);
  return id;
}

uint32_t NameTable::add(std::string_view text) {
  std::lock_guard lock(mutex_);
  texts_.emplace_back(text);
  return static_cast<uint32_t>(texts_.size() - 1);
}

const std::string& NameTable::at(uint32_t id) const {
  std::lock_guard lock(mutex_);
  return texts_.at(id);
}

// Both tables are leaked: CUPTI may deliver records while static destructors run.
NameTable& symbols() {
  static auto* table = new NameTable;
  return *table;
}

NameTable& labels() {
  static auto* table = new NameTable;
  return *table;
}

std::string readable_name(const std::string& symbol) {
  // Without the prefix, a kernel called `f` would decode as the type `float`.
  if (symbol.rfind("_Z", 0) != 0) return symbol;
  const std::unique_ptr<char, void (*)(void*)> signature(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!signature) return symbol;

  // Outside all brackets only the return type and the qualified name remain.
  std::string outside;
  int depth = 0;
  for (const char c : std::string_view(signature.get())) {
    if (c == '<' || c == '(' || c == '[') {
      ++depth;
    } else if (c == '>' || c == ')' || c == ']') {
      --depth;
    } else if (depth == 0) {
      outside += c;
    }
  }
  const std::string name = outside.substr(outside.find_last_of(": ") + 1);
  return depth == 0 && !name.empty() ? name : symbol;
}

}  // namespace kernelprof
