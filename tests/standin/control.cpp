// What tests use to inject faults and to see what the product did.

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <map>
#include <thread>

#include "machine.h"

namespace {

using Numbers = std::map<std::string, long, std::less<>>;

long& entry(Numbers& numbers, const char* name) {
  const auto found = numbers.find(name);
  return found == numbers.end() ? numbers[name] : found->second;
}

struct Control {
  std::mutex mutex;
  Numbers counts, options, product_calls;
  struct {
    std::string function;
    long nth = 0, error = 0;
  } fault;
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

thread_local int own_callbacks = 0;
std::atomic<int> all_callbacks{0};

void mind_callbacks(const std::string_view function) {
  if (function.substr(0, 2) != "cu" || function.substr(0, 5) == "cupti") return;
  if (!own_callbacks) {
    while (all_callbacks && standin::option("callbacks_hold_driver")) std::this_thread::yield();
  } else if (function != "cuCtxSynchronize" && function != "cuGetErrorName") {
    standin::violation(std::string(function) + " in a callback");
  }
}

}  // namespace

namespace standin {

Tool* tool = nullptr;
thread_local bool spared = false;
std::mutex& machine = *new std::mutex;

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

void sleep_until(int64_t time) {
  while (now() < time) std::this_thread::sleep_for(std::chrono::nanoseconds(time - now()));
}

void tally(const char* kind, long change) {
  std::lock_guard lock(control.mutex);
  entry(control.counts, kind) += change;
}

long option(const char* name) {
  std::lock_guard lock(control.mutex);
  const auto found = control.options.find(name);
  return found == control.options.end() ? 0 : found->second;
}

InCallback::InCallback() { ++own_callbacks, ++all_callbacks; }
InCallback::~InCallback() { --own_callbacks, --all_callbacks; }

int enter(const char* function) {
  if (all_callbacks) mind_callbacks(function);
  tally(function, 1);
  if (!spared) {
    std::lock_guard lock(control.mutex);
    const long nth = ++entry(control.product_calls, function);
    const auto& fault = control.fault;
    if (fault.function == function && (!fault.nth || fault.nth == nth)) return fault.error;
  }
  return static_cast<int>(option(function));
}

bool is_failing(const char* function) {
  if (option(function)) return true;
  std::lock_guard lock(control.mutex);
  return control.fault.function == function;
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

void standin_spare(bool spared) { standin::spared = spared; }

/// Fails the product's `nth` call of a function from now, or for 0 all of them. It replaces the
/// last such order, and starts the count of `standin_product_calls` anew.
void standin_fail(const char* function, long nth, long error) {
  std::lock_guard lock(control.mutex);
  control.fault = {function, nth, error};
  control.product_calls.clear();
}

/// Lines of a function's name and its number of calls.
const char* standin_product_calls() {
  static std::string lines;
  std::lock_guard lock(control.mutex);
  lines.clear();
  for (const auto& [name, calls] : control.product_calls) {
    lines += name + ' ' + std::to_string(calls) + '\n';
  }
  return lines.c_str();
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
  control.fault = {};
  reported = std::move(control.violations);
  control.violations.clear();
  return reported.c_str();
}
}
