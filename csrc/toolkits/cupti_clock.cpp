#include "toolkits/cupti_clock.h"

#include <time.h>

#include <atomic>
#include <cstdlib>

#include "cuda/cupti_api.h"
#include "error.h"

namespace kernelprof {
namespace {

constexpr int kClockReadings = 32;
/// From 12.6 Update 2 until this version, a timestamp callback can leave records without times.
constexpr uint32_t kTakesAClock = 130100;

std::atomic<bool> was_foreign{false};

int64_t read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

uint64_t CUPTIAPI system_time() { return read_clock(CLOCK_REALTIME); }

int64_t cupti_time() {
  uint64_t stamp = 0;
  KP_CUPTI(cuptiGetTimestamp, &stamp);
  return static_cast<int64_t>(stamp);
}

bool is_foreign() {
  const int64_t stamp = cupti_time();
  // The second is CUPTI's clock under WSL.
  for (const clockid_t clock : {CLOCK_REALTIME, CLOCK_MONOTONIC_RAW}) {
    if (std::abs(stamp - read_clock(clock)) < kClockSlackNs) return false;
  }
  return true;
}

}  // namespace

void note_foreign_clock() { was_foreign = true; }

void require_untouched_clock() {
  if (is_foreign() || (was_foreign && cupti_version() >= kTakesAClock)) throw Error(kForeignClock);
}

int64_t synchronize_clocks(const Clock& clock) {
  if (is_foreign()) note_foreign_clock();
  if (was_foreign && cupti_version() >= kTakesAClock) {
    KP_CUPTI(cuptiActivityRegisterTimestampCallback, system_time);
  }
  if (was_foreign && is_foreign()) throw Error(kForeignClock);
  // A range owns the calls inside it, which may end a microsecond before it does, so one reading
  // that was interrupted would lose launches: the quickest of many counts.
  int64_t offset = 0, quickest = INT64_MAX;
  for (int reading = 0; reading < kClockReadings; ++reading) {
    const int64_t before = clock.now(), stamp = cupti_time();
    if (const int64_t took = clock.now() - before; took < quickest) {
      quickest = took;
      offset = before + took / 2 - stamp;
    }
  }
  return offset;
}

}  // namespace kernelprof
