// What tests use to inject faults and to see what the product did.

#include <chrono>
#include <cstdlib>
#include <map>
#include <thread>

#include "machine.h"

namespace {

struct Control {
  std::mutex mutex;
  std::map<std::string, long> counts;
  std::map<std::string, long> options;
  std::string violations;

  /// STANDIN_OPTIONS="cuInit=100" reaches child processes too.
  Control() {
    if (const char* given = std::getenv("STANDIN_OPTIONS")) {
      const std::string text = given;
      options[text.substr(0, text.find('='))] = std::stol(text.substr(text.find('=') + 1));
    }
  }
};

Control& control = *new Control;

}  // namespace

namespace standin {

Tool* tool = nullptr;
std::mutex& machine = *new std::mutex;

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

void sleep_until(int64_t time) {
  while (now() < time) std::this_thread::sleep_for(std::chrono::nanoseconds(time - now()));
}

void tally(const char* kind, int change) {
  std::lock_guard lock(control.mutex);
  control.counts[kind] += change;
}

long option(const char* name) {
  std::lock_guard lock(control.mutex);
  const auto found = control.options.find(name);
  return found == control.options.end() ? 0 : found->second;
}

int enter(const char* function) {
  tally(function, 1);
  return static_cast<int>(option(function));
}

void violation(const std::string& what) {
  std::lock_guard lock(control.mutex);
  control.violations += what + "\n";
}

}  // namespace standin

extern "C" {

/// Under a function's name, `value` is the error that it returns from now on.
void standin_set(const char* name, long value) {
  std::lock_guard lock(control.mutex);
  control.options[name] = value;
}

/// Calls of a function so far, or live objects of a kind.
long standin_count(const char* name) {
  std::lock_guard lock(control.mutex);
  return control.counts[name];
}

/// Clears the options, and returns the violations since the last reset.
const char* standin_reset() {
  static std::string reported;
  std::lock_guard lock(control.mutex);
  control.options.clear();
  reported = std::move(control.violations);
  control.violations.clear();
  return reported.c_str();
}
}
