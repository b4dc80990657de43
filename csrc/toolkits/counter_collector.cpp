#include "toolkits/counter_collector.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <utility>

#include "cuda/cupti_api.h"
#include "cuda/driver.h"
#include "error.h"
#include "names.h"
#include "toolkits/blind_spots.h"

namespace kernelprof {
namespace {

constexpr const char* kDuration = "gpu__time_duration.sum";
constexpr Consequence kNoCounters{code::kNoCounters,
                                  "Counters are unavailable, though timing still works"};
constexpr Consequence kStillHeld{code::kProfilerError, "The GPU's counters are still held"};
constexpr Consequence kCountersLost{code::kMissingCounters, "Some launches have no counters"};

/// How this thread holds a collector's gate, and for which call.
thread_local struct {
  uint64_t collector = 0;
  uint32_t correlation = 0;
  bool alone = false;
} hold;

/// CUPTI takes either default stream as null, with a flag.
int32_t stream_id(CUcontext context, CUstream stream) {
  const bool per_thread = stream == CU_STREAM_PER_THREAD;
  const bool is_default = per_thread || stream == CU_STREAM_LEGACY;
  uint32_t id = 0;
  KP_CUPTI(cuptiGetStreamIdEx, context, is_default ? nullptr : stream, per_thread, &id);
  return static_cast<int32_t>(id);
}

void save(const Image& image, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(image.data()), image.size());
  if (!file.flush()) throw Error("cannot write " + path);
}

std::shared_ptr<MetricSet> with_duration(const std::string& chip, std::vector<std::string> names,
                                         const Image& availability) {
  if (std::count(names.begin(), names.end(), kDuration) == 0) names.emplace_back(kDuration);
  return std::make_shared<MetricSet>(chip, std::move(names), availability);
}

}  // namespace

CounterCollector::~CounterCollector() {
  if (!abandoned_) return;
  static_cast<void>(range_.release());  // CUPTI has freed what it refers to
  lines_.forget();
}

void CounterCollector::abandon() {
  abandoned_ = true;
  enabled_ = false;
}

template <class Lock>
bool CounterCollector::acquire(Lock& lock) {
  using namespace std::chrono;
  while (!abandoned_) {
    if (lock.try_lock() || lock.try_lock_until(system_clock::now() + 50ms)) return true;
  }
  return false;
}

void CounterCollector::configure(const CounterOptions& options) {
  enabled_ = false;
  std::unique_lock gate(gate_, std::defer_lock);
  if (!acquire(gate)) return;
  options_ = options;
  selector_.emplace(options);
  devices_.clear();
  wanted_.clear();
  const OwnCalls hidden;
  lines_.configure(options);
  enabled_ = options.asks_for_any();
}

void CounterCollector::release() { attempt(*owner_.sink, kStillHeld, free_counters); }

void CounterCollector::let_go(bool may_switch) {
  if (!(counters_holder() || lines_.is_armed()) || hold.collector == serial_) return;
  std::unique_lock alone(gate_, std::defer_lock);
  if (!acquire(alone)) return;
  const OwnCalls hidden;
  lines_.disarm();
  if (!counters_holder()) return;
  attempt(*owner_.sink, kStillHeld, [&] {
    std::optional<CurrentContext> in;
    if (may_switch) in.emplace(counters_holder());
    free_counters();
  });
}

void CounterCollector::leave(CUcontext context) {
  if (!context || counters_holder() == context) let_go();
  const CUcontext sampled = lines_.context();
  if (!sampled || (context && context != sampled) || hold.collector == serial_) return;
  std::unique_lock alone(gate_, std::defer_lock);
  const OwnCalls hidden;
  if (acquire(alone)) lines_.release();
}

void CounterCollector::before_launch(const LaunchCall& call, bool may_wait) {
  if (hold.collector == serial_) return;  // one launch call inside another
  std::shared_lock shared(gate_, std::defer_lock);
  if (!acquire(shared) || !enabled_) return;
  const uint32_t symbol = call.symbol ? symbols().intern(call.symbol) : 0;
  const bool can_be_measured = symbol && may_wait;
  const bool is_chosen =
      can_be_measured && !options_.metrics.empty() && selector_->select(symbol, call.scope);
  const bool wants_samples = can_be_measured && lines_.wants(symbol, call.scope);
  if (is_chosen || wants_samples || counters_holder() || lines_.is_armed()) {
    shared.unlock();
    std::unique_lock alone(gate_, std::defer_lock);
    if (!acquire(alone) || !enabled_) return;
    const OwnCalls hidden;
    if (is_chosen) start_replay(call, symbol);
    if (!range_) {
      release();
      start_lines(call, can_be_measured ? symbol : 0, wants_samples);
    }
    alone.release();
    hold = {serial_, call.correlation, true};
  } else {
    shared.release();
    hold = {serial_, call.correlation, false};
  }
}

void CounterCollector::after_launch(uint32_t correlation, CUresult result) {
  if (hold.collector != serial_ || hold.correlation != correlation) return;
  hold.collector = 0;
  if (!hold.alone) return gate_.unlock_shared();
  const std::unique_lock alone(gate_, std::adopt_lock);
  if (abandoned_) return;
  const OwnCalls hidden;
  if (range_ && result == CUDA_SUCCESS) {
    attempt(*owner_.sink, kCountersLost, [&] { finish_replay(); });
  }
  range_.reset();
  lines_.end(result == CUDA_SUCCESS);
  if (std::exchange(replayed_.flags, 0) & kPatched && result == CUDA_SUCCESS) {
    Batch batch;
    batch.launches.push_back(replayed_);
    batch.launches.back().flags = kReplayed | kPatched;
    attempt(*owner_.sink, kCountersLost, [&] { owner_.sink->write(batch); });
  }
}

void CounterCollector::start_lines(const LaunchCall& call, uint32_t symbol, bool wants_samples) {
  replayed_ = {};
  context_ = call.context;
  stream_ = call.config.stream;
  const bool counts = lines_.would_count(call.context, symbol) && describe(call);
  if (!counts) lines_.disarm();
  if (symbol && lines_.is_armed()) {  // even if only because patching could not be ended
    if (!counts) describe(call);
    replayed_.device = static_cast<int16_t>(lines_.device());
    replayed_.flags = kPatched;
    stand_in_for(call, symbol);
    if (counts) lines_.begin_counting(call.correlation, symbol);
  } else if (wants_samples) {
    lines_.begin_sampling(call.context, call.correlation, symbol);
  }
}

CounterCollector::DeviceCounters& CounterCollector::counters_of(CUcontext context, int index) {
  auto [entry, is_new] = devices_.try_emplace(index);
  DeviceCounters& device = entry->second;
  if (!is_new) return device;
  device.chip = chip_name(index);
  auto wanted = options_.metrics.find(device.chip);
  if (wanted == options_.metrics.end()) wanted = options_.metrics.find("");
  if (wanted == options_.metrics.end())
    throw Error("no metrics were chosen for chip " + device.chip);
  const auto follow_ups = options_.follow_ups.find(device.chip);
  if (follow_ups != options_.follow_ups.end()) device.follow_ups = &follow_ups->second;
  lines_.release();
  device.availability = counter_availability(context, index);
  device.metrics = with_duration(device.chip, wanted->second, device.availability);
  return device;
}

std::shared_ptr<MetricSet> CounterCollector::next_metrics(const DeviceCounters& device) {
  const auto wanted = wanted_.find(shape_);
  if (wanted == wanted_.end()) return device.metrics;
  if (wanted->second.empty()) return nullptr;
  replayed_.flags |= kFollowUp;
  return with_duration(device.chip, std::exchange(wanted->second, {}), device.availability);
}

void CounterCollector::start_replay(const LaunchCall& call, uint32_t symbol) {
  Sink& sink = *owner_.sink;
  replayed_ = {};
  context_ = call.context;
  stream_ = call.config.stream;
  DeviceCounters* device = nullptr;
  const bool has_counters = attempt(sink, kNoCounters, [&] {
    uint32_t index = 0;
    KP_CUPTI(cuptiGetDeviceId, call.context, &index);
    replayed_.device = static_cast<int16_t>(index);
    device = &counters_of(call.context, replayed_.device);
  });
  if (!has_counters) return name_obstacle();
  if (!device->metrics) return;
  shape_ = {symbol, replayed_.device, call.config.grid, call.config.block};
  metrics_.reset();
  attempt(sink, kCountersLost, [&] { metrics_ = next_metrics(*device); });
  if (!metrics_) return;

  lines_.release();
  // Work still running would be counted too.
  if (!attempt(sink, kCountersLost, [] { KP_CUDA(cuCtxSynchronize); }) || !describe(call)) return;
  if (!attempt(sink, kNoCounters,
               [&] { range_ = std::make_unique<Replay>(call.context, metrics_); })) {
    device->metrics.reset();
    return name_obstacle();
  }
  stand_in_for(call, symbol);
}

/// CUPTI's own record of the launch is dropped, as its time is not the kernel's.
void CounterCollector::stand_in_for(const LaunchCall& call, uint32_t symbol) {
  replayed_.start_ns = owner_.clock.now();
  replayed_.correlation = correlations_.unique(call.correlation);
  replayed_.symbol = symbol;
  replayed_.flags |= kReplayed;
  replayed_.scope = call.scope.scope;
  replayed_.caller = call.caller;
  correlations_.hide(call.correlation);
}

/// False if it will not run in the context whose counters we can read here.
bool CounterCollector::describe(const LaunchCall& call) {
  Sink& sink = *owner_.sink;
  bool is_foreign = false;
  copy_shape(call.config, replayed_);
  attempt(sink,
          {code::kMissingDetails,
           "Some replayed launches have no registers, shared memory or occupancy"},
          [&] {
            const auto ask = [launch = replayed_, context = context_, config = call.config] {
              const CurrentContext in(context);
              std::pair answer{context_of(config.stream) != context, launch};
              if (!answer.first) read_attributes(config, answer.second);
              return answer;
            };
            std::tie(is_foreign, replayed_) = errands_.run(ask);
          });
  if (is_foreign) {
    sink.warn(kCountersLost.code,
              std::string(kCountersLost.text) +
                  ": their stream belongs to another context than the one that was current.");
    name_obstacle();
    return false;
  }
  attempt(sink, {code::kMissingDetails, "Some replayed launches have no stream"},
          [&] { replayed_.stream = stream_id(call.context, call.config.stream); });
  return true;
}

void CounterCollector::name_obstacle() {
  attempt(
      *owner_.sink, {code::kProfilerError, "Why there are no counters could not be asked"}, [&] {
        const std::string why = errands_.run(
            [context = context_, stream = stream_] { return counter_obstacle(context, stream); });
        if (!why.empty()) owner_.sink->warn(code::kMissingCounters, why);
      });
}

void CounterCollector::finish_replay() {
  Batch batch;
  bool has_all = false;
  attempt(*owner_.sink, kCountersLost, [&] { has_all = read_counters(batch); });
  batch.launches.push_back(replayed_);
  owner_.sink->write(batch);
  if (!has_all) name_obstacle();
}

bool CounterCollector::read_counters(Batch& batch) {
  const Image& image = range_->finish();
  const std::vector<double> values = metrics_->evaluate(image, 0);
  std::map<std::string, double> measured;
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& name = metrics_->names()[i];
    // A NaN too, as it shows that the metric was asked for.
    batch.counters.push_back({values[i], replayed_.correlation, symbols().intern(name)});
    if (std::isnan(values[i])) {
      owner_.sink->warn(code::kMissingCounters,
                        "CUPTI gave no value for " + name + " in some launches.");
      continue;
    }
    if (name == kDuration) replayed_.duration_ns = std::llround(values[i]);
    measured[name] = values[i];
  }
  const std::vector<FollowUp>* follow_ups = devices_.at(replayed_.device).follow_ups;
  if (follow_ups && !(replayed_.flags & kFollowUp)) {
    wanted_[shape_] = choose_metrics(*follow_ups, measured);
    if (!wanted_[shape_].empty()) replayed_.flags |= kWantsFollowUp;
  }
  if (!options_.image_folder.empty()) {
    save(image, options_.image_folder + "/" + std::to_string(replayed_.correlation) + ".counters");
  }
  return measured.size() == values.size();
}

}  // namespace kernelprof
