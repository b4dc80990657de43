#include "names.h"

#include <cxxabi.h>
#include <pthread.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "background_thread.h"
#include "function_labels.h"

namespace kernelprof {

uint32_t NameTable::intern(std::string_view text) {
  std::lock_guard lock(mutex_);
  if (auto known = ids_.find(text); known != ids_.end()) return known->second;
  const BlockedSignals while_allocating;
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

size_t NameTable::size() const {
  std::lock_guard lock(mutex_);
  return texts_.size();
}

NameTable& shared_table(int which) {
  // Leaked: CUPTI may deliver records while static destructors run.
  static auto& tables = *new std::array<NameTable, 3>;
  // A forked child goes on using them, so no other thread may be inside one at the fork.
  static const auto unlock = [] {
    for (NameTable& table : tables) table.mutex_.unlock();
  };
  [[maybe_unused]] static const int fork_handler = pthread_atfork(
      [] {
        for (NameTable& table : tables) table.mutex_.lock();
      },
      unlock, unlock);
  return tables[which];
}

FunctionLabels& function_labels() {
  static auto* table = new FunctionLabels;
  return *table;
}

NameTable& symbols() { return shared_table(0); }
NameTable& labels() { return shared_table(1); }
NameTable& label_descriptions() { return shared_table(2); }

std::string demangle(const std::string& symbol) {
  // Without the prefix, a kernel called `f` would decode as the type `float`.
  if (symbol.rfind("_Z", 0) != 0) return symbol;
  const std::unique_ptr<char, void (*)(void*)> signature(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return signature ? signature.get() : symbol;
}

std::string readable_name(const std::string& symbol) {
  const std::string signature = demangle(symbol);
  if (signature == symbol) return symbol;

  // Outside all brackets only the return type and the qualified name remain. Inside the others, or
  // after a parenthesis, an angle bracket may be a comparison.
  std::string outside, closing;
  for (size_t i = 0; i < signature.size(); ++i) {
    const char c = signature[i], before = i ? signature[i - 1] : ' ';
    const bool in_angles = closing.empty() || closing.back() == '>';
    if (c == '(' || c == '[') {
      closing += c == '(' ? ')' : ']';
    } else if (c == '<' && in_angles && before != ')' && before != '<') {
      closing += '>';
    } else if (closing.empty()) {
      outside += c;
    } else if (c == closing.back() && signature[i + 1] != '=') {
      closing.pop_back();
    }
  }
  const std::string name = outside.substr(outside.find_last_of(": ") + 1);
  return closing.empty() && !name.empty() ? name : symbol;
}

}  // namespace kernelprof
