#include "toolkits/line_collector.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "cuda/driver.h"
#include "error.h"
#include "metrics/range_profiler.h"
#include "names.h"
#include "toolkits/subscription.h"

namespace kernelprof {
namespace {

constexpr Consequence kNoLines{code::kNoLines, "Lines are unavailable, though timing still works"};
constexpr Consequence kNoSamples{code::kMissingLines, "Some launches were not sampled"};
constexpr Consequence kNoTraffic{code::kMissingLines, "Lines have samples, but no exact counts"};
constexpr Consequence kNotEnded{code::kProfilerError, "Sampling or patching could not be ended"};

/// At every 1,024th cycle, a launch of 10 us that fills an H100 gives some 2,000 samples.
constexpr uint32_t kFirstPeriod = 10, kSlower = 4, kLastPeriod = 30;

/// On Blackwell, setting the period is reported to end sampling silently.
bool takes_a_period(int device) {
  const std::string family = chip_name(device).substr(0, 2);
  return family == "TU" || family == "GA" || family == "AD" || family == "GH";
}

/// What CUPTI would not end. It outlives its profile, as nothing else may start until it has ended.
struct Leftovers {
  std::unique_ptr<PcSampler> sampler;
  std::unique_ptr<SassCounter> counter;
  std::atomic<bool> patches{false};

  void end() {
    if (counter) counter->disable();
    counter.reset();
    patches = false;
    if (sampler) sampler->disable();
    sampler.reset();
  }
};
Leftovers& leftovers = *new Leftovers;

}  // namespace

void LineCollector::configure(const CounterOptions& options) {
  release();
  CounterOptions every = options;
  every.limit.reset();
  selector_.emplace(every);
  kernels_.clear();
  refused_devices_.clear();
  period_ = kFirstPeriod;
  can_count_ = true;
  wanted_ = options.sampled_launches;
}

void LineCollector::loaded(const CUpti_ModuleResourceData& module) {
  if (wanted_ && module.pCubin) cubins_.loaded({module.pCubin, module.cubinSize});
}

bool LineCollector::wants(uint32_t kernel, const Attribution& scope) {
  if (!wanted_) return false;
  const auto known = kernels_.find(kernel);
  return (known == kernels_.end() || known->second.sampled < wanted_) &&
         selector_->select(kernel, scope);
}

bool LineCollector::would_count(CUcontext context, uint32_t kernel) const {
  const auto known = kernels_.find(kernel);
  return armed_ && context == context_ && known != kernels_.end() && !known->second.counted;
}

std::unique_lock<std::timed_mutex> LineCollector::pause_sampling() {
  using namespace std::chrono;
  return {sampling_, system_clock::now() + 200ms};
}

void LineCollector::enable_sampler(CUcontext context) {
  if (sampler_ && sampler_->context() == context) return;
  release();
  uint32_t device = 0;
  KP_CUPTI(cuptiGetDeviceId, context, &device);
  if (!refused_devices_.insert(device_ = device).second) return;
  leftovers.end();
  require_support(device_, CUPTI_PROFILER_PC_SAMPLING);
  auto sampler = std::make_unique<PcSampler>(context);
  sampler->enable(takes_a_period(device_) ? std::optional(period_) : std::nullopt);
  sampler_ = std::move(sampler);
  context_ = context;
  refused_devices_.erase(device_);
  Subscription::trace_kernels(true);  // enabling is reported to turn that off
}

void LineCollector::begin_sampling(CUcontext context, uint32_t correlation, uint32_t kernel) {
  disarm();
  attempt(sink_, launches_.empty() ? kNoLines : kNoSamples, [&] { enable_sampler(context); });
  if (!sampler_) {
    kernels_[kernel] = {wanted_, true};
    return;
  }
  ++kernels_[kernel].sampled;
  attempt(sink_, kNoSamples, [&] {
    KP_CUDA(cuCtxSynchronize);  // work still running would be sampled too
    auto lock = pause_sampling();
    if (!lock) throw Error("CUPTI was busy handing over its records");
    sampler_->start();
    lock.release();
    doing_ = Doing::kSampling;
    launches_[correlation_ = correlation] = kernel_ = kernel;
  });
}

void LineCollector::begin_counting(uint32_t correlation, uint32_t kernel) {
  doing_ = Doing::kCounting;
  correlation_ = correlation;
  kernels_[kernel_ = kernel].counted = true;
}

void LineCollector::end(bool launched) {
  const Doing done = std::exchange(doing_, Doing::kNothing);
  if (done == Doing::kNothing) return;
  const bool is_idle = attempt(sink_, kNoSamples, [] { KP_CUDA(cuCtxSynchronize); });
  const CUcontext context = context_;
  if (done == Doing::kSampling) {
    end_sampling();
  } else {
    if (launched && is_idle) can_count_ = attempt(sink_, kNoTraffic, [&] { end_counting(); });
    disarm();
  }
  const auto is_due = [&](const auto& entry) {
    return entry.second.sampled >= wanted_ && !entry.second.counted;
  };
  // Only after a kernel's last sample or its count, as each change of tools takes time.
  const bool is_last = done == Doing::kCounting || kernels_[kernel_].sampled >= wanted_;
  if (is_idle && can_count_ && is_last && std::any_of(kernels_.begin(), kernels_.end(), is_due)) {
    release();
    can_count_ = attempt(sink_, kNoTraffic, [&] { arm(context); });
  }
}

void LineCollector::end_sampling() {
  std::unique_lock lock(sampling_, std::adopt_lock);
  bool is_usable = false;
  attempt(sink_, kNoSamples, [&] {
    Samples samples = sampler_->stop();
    is_usable = !samples.overflowed;
    write(std::move(samples));
    if (is_usable) return;
    period_ = std::min(period_ + kSlower, kLastPeriod);
    throw Error(
        "the GPU's buffer of samples ran full. Later launches are sampled less often; if there are "
        "none, profile a shorter launch");
  });
  if (!is_usable) release();
}

void LineCollector::arm(CUcontext context) {
  leftovers.end();
  auto counter = std::make_unique<SassCounter>(context, device_);
  counter->enable();
  if (!counter->counts_traffic()) {
    sink_.warn(code::kMissingLines, "This CUPTI cannot count the ideal sectors on this chip.");
  }
  counter_ = std::move(counter);
  context_ = context;
  armed_ = true;
}

void LineCollector::end_counting() {
  std::vector<InstructionCount> counts = counter_->flush();
  const auto is_the_kernels = [&](const InstructionCount& it) {
    return it.function == kernel_ && it.value;
  };
  if (std::none_of(counts.begin(), counts.end(), is_the_kernels)) {
    throw Error("CUPTI counted nothing in a patched launch");
  }
  for (InstructionCount& count : counts) {
    count.correlation = correlations_.unique(correlation_);
    count.kernel = kernel_;
  }
  write(std::move(counts));
}

void LineCollector::write(Samples samples) {
  for (InstructionCount& count : samples.counts) {
    // Samples may come late, and then tell their launch.
    auto launch = launches_.find(count.correlation);
    if (launch == launches_.end()) launch = std::prev(launches_.end());
    count.correlation = correlations_.unique(launch->first);
    count.kernel = launch->second;
  }
  if (samples.dropped) {
    sink_.warn(code::kMissingLines, "The GPU dropped some samples, so shares may be skewed.");
  }
  write(std::move(samples.counts));
}

void LineCollector::write(std::vector<InstructionCount> counts) {
  std::set<std::pair<uint32_t, uint32_t>> functions;
  for (const InstructionCount& count : counts) functions.insert({count.crc, count.function});
  Batch batch;
  batch.instructions = std::move(counts);
  sink_.write(batch);
  for (const auto& [crc, function] : functions) {
    const std::string name = symbols().at(function), both = std::to_string(crc) + ' ' + name;
    sink_.note("sampled", both);
    if (cubins_.write(sink_, crc, name)) sink_.note("has cubin", both);
  }
}

bool LineCollector::is_armed() const { return armed_ || leftovers.patches; }

void LineCollector::disarm() {
  if (!is_armed()) return;
  if (armed_.exchange(false)) {
    leftovers.counter = std::move(counter_);
    leftovers.patches = true;
    context_ = nullptr;
  }
  attempt(sink_, kNotEnded, [] { leftovers.end(); });
}

void LineCollector::release() {
  disarm();
  attempt(sink_, kNotEnded, [&] {
    leftovers.end();
    if (!sampler_) return;
    leftovers.sampler = std::move(sampler_);
    Samples late = leftovers.sampler->disable();
    leftovers.sampler.reset();
    if (!launches_.empty()) write(std::move(late));
  });
  context_ = nullptr;
}

void LineCollector::forget() {
  static_cast<void>(leftovers.sampler.release());
  static_cast<void>(leftovers.counter.release());
  leftovers.patches = false;
  if (sampler_) sampler_->forget();
  if (counter_) counter_->forget();
}

}  // namespace kernelprof
