#include <mutex>
#include <optional>
#include <thread>

#include "callers/caller.h"
#include "cuda/device.h"
#include "cuda/driver.h"
#include "error.h"
#include "function_labels.h"
#include "process.h"
#include "profiler.h"
#include "run/run.h"
#include "toolkits/activity_reader.h"
#include "toolkits/context_tracker.h"
#include "toolkits/counter_collector.h"
#include "toolkits/driver_calls.h"
#include "toolkits/subscription.h"
#include "toolkits/toolkit.h"

namespace kernelprof {
namespace {

constexpr const char* kIncomplete = "The trace may be incomplete";
constexpr const char* kNotReleased = "CUPTI was not released cleanly";

/// The first version whose record layouts we have not seen.
constexpr uint32_t kUnknownVersion = 130600;
constexpr int64_t kPollingNs = 1'000'000'000;

class CuptiToolkit final : public Toolkit, Listener {
 public:
  explicit CuptiToolkit(const Owner& owner)
      : owner_(owner), sink_(*owner.sink), counters_(owner, correlations_) {
    driver();
    if (!owner.options.is_the_runs) loan_.emplace(owner.options.prompt ? owner.profiler : nullptr);
    subscription_.emplace();
    reader_.emplace(owner, correlations_);
    if (const uint32_t version = cupti_version(); version >= kUnknownVersion) {
      sink_.warn("CUPTI " + std::to_string(version) +
                 " is newer than any whose records kernelprof knows; check the results.");
    }
    std::vector<CUpti_CallbackId> watched;
    kinds_ = driver_call_kinds();
    for (CUpti_CallbackId id = 0; id < kinds_.size(); ++id) {
      const bool needless = kinds_[id] == CallKind::kAllocation && !traces_allocators();
      if (kinds_[id] != CallKind::kIgnored && !needless) watched.push_back(id);
    }
    subscription_->start(*this, watched, owner.options);
    serial_ = next_serial();
  }

  bool set_counters(const CounterOptions& options) override {
    counters_.configure(options);
    return true;
  }

  void wait() override { contexts_.synchronize_all(sink_); }

  void deliver() override {
    std::lock_guard lock(control_);
    if (!subscription_ || Subscription::cupti_is_gone()) return;
    attempt(sink_, kIncomplete, [&] {
      KP_CUPTI(cuptiActivityFlushAll, 0);
      count_dropped();
    });
  }

  bool poll() override {
    const int64_t deadline = owner_.clock.now() + kPollingNs;
    for (deliver(); Subscription::has_buffers(); deliver()) {
      if (owner_.clock.now() > deadline) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    return true;
  }

  void stop(Ending ending) override {
    if (ending == Ending::kPoll) {
      reader_->ignore_after(last_submission_);
      poll();
    }
    std::unique_lock lock(control_);
    if (!subscription_) return;
    counters_.configure({});
    if (ending == Ending::kWait) wait();
    attempt_or_lose([&] {
      subscription_->drain();
      if (Subscription::cupti_is_gone()) return;
      count_dropped();
      require_own_records();
    });
    attempt(sink_, kNotReleased, [&] { subscription_->unsubscribe(); });
    subscription_.reset();
    lock.unlock();  // the run may be waiting to poll us
    loan_.reset();
  }

 private:
  bool traces_allocators() const { return owner_.options.memory && owner_.options.callers; }
  Caller caller() const { return owner_.options.callers ? current_caller() : Caller{}; }

  /// For a step whose failure costs records.
  template <class Action>
  void attempt_or_lose(Action&& action) {
    if (!attempt(sink_, kIncomplete, action)) sink_.note("lost", "");
  }

  /// Every submission has a record by now, unless a tool that never subscribed has diverted them.
  /// Another thread's might still be under way, so only this one's last is looked for.
  void require_own_records() {
    const Submission& last = this_thread().last_submission;
    if (last.toolkit != serial_ || sink_.dropped() || reader_->has_reached(last.correlation))
      return;
    throw Error(
        "another tool, such as torch.profiler, took over CUPTI's records or turned them off. "
        "Do not use it during a profile");
  }

  void count_dropped() {
    size_t dropped = 0;
    KP_CUPTI(cuptiActivityGetNumDroppedRecords, nullptr, 0, &dropped);
    sink_.count_dropped(dropped);
  }

  void on_buffer(uint8_t* buffer, size_t valid_bytes) noexcept override {
    if (valid_bytes == 0) return;
    attempt_or_lose([&] {
      const int64_t gpu_ns = reader_->read(buffer, valid_bytes);
      if (owner_.options.prompt) Subscription::pace_buffers(valid_bytes, gpu_ns);
    });
  }

  void on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                   const void* data) noexcept override {
    attempt(sink_, kIncomplete, [&] {
      if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
        const auto& call = *static_cast<const CUpti_CallbackData*>(data);
        if (call.callbackSite == CUPTI_API_ENTER) {
          on_entry(id, call);
        } else {
          on_exit(id, call);
        }
      } else if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
        const BlockedSignals while_allocating;
        Batch batch;
        batch.allocations.push_back(
            {owner_.clock.now(), kAbsent, kAbsent, 0, caller().id, kAbsent, kContextMemory, false});
        sink_.write(batch);
        // That the GPU was used at all must outlive even an immediate crash.
        if (owner_.options.prompt) owner_.profiler->flush();
      } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        contexts_.destroyed(static_cast<const CUpti_ResourceData*>(data)->context);
      } else if (domain == CUPTI_CB_DOMAIN_STATE) {
        on_state(id, static_cast<const CUpti_StateData*>(data)->notification.message);
      }
    });
  }

  void on_state(CUpti_CallbackId id, const char* message) {
    const bool fatal = id == CUPTI_CBID_STATE_FATAL_ERROR;
    if (fatal) {
      counters_.abandon();
      Subscription::forget_cupti();
      sink_.note("lost", "");
    }
    sink_.warn(std::string(fatal ? "CUPTI failed, and traced nothing more: " : "CUPTI reports: ") +
               (message ? message : "an error"));
  }

  void on_entry(CUpti_CallbackId id, const CUpti_CallbackData& call) {
    switch (const CallKind kind = kinds_[id]) {
      case CallKind::kKernel:
      case CallKind::kGraph:
      case CallKind::kCopy:
        if (call.context) on_submission(kind, id, call);
        return;
      case CallKind::kAllocation:
        return correlations_.set_origin(call.correlationId, {kNoScope, caller().id});
      case CallKind::kWaitForContext:
        return hide_if_ours(call.correlationId);
      case CallKind::kDestroyContext:
        contexts_.about_to_destroy(
            static_cast<const cuCtxDestroy_v2_params*>(call.functionParams)->ctx);
        [[fallthrough]];
      case CallKind::kResetContext:  // its records would go with it
        return KP_CUPTI(cuptiActivityFlushAll, 0);
      default:
        return;
    }
  }

  /// Inside a runtime call, our own calls have the id of the program's launch.
  void hide_if_ours(uint32_t correlation) {
    const ThreadState& thread = this_thread();
    if (thread.calls_for_us && correlation != thread.last_submission.correlation) {
      correlations_.hide(correlation);
    }
  }

  void on_submission(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& call) {
    ThreadState& thread = this_thread();
    Submission& last = thread.last_submission;
    last.toolkit = serial_.load(std::memory_order_relaxed);
    last.correlation = call.correlationId;
    last_submission_.store(call.correlationId, std::memory_order_relaxed);

    const auto config = launch_arguments(id, call.functionParams);
    if (contexts_.submitted(last, call.context)) {
      attempt(sink_, "The devices could not be read", [&] { read_devices(); });
    }
    if (config) {
      attempt(sink_, "A graph capture may have gone unnoticed",
              [&] { contexts_.look_for_capture(last, config->stream); });
    }

    const auto function = reinterpret_cast<uintptr_t>(config ? config->function : nullptr);
    const uint32_t label = function_labels_.find(function);
    const EntryPtr& around = owner_.last_entry();
    const EntryPtr labelled =
        label ? owner_.profiler->enter(label, ScopeKind::kKernel, around) : nullptr;
    const Caller made_by = caller();
    const bool is_trial = thread.tunes || made_by.tunes;
    const Attribution scope = sink_.submit(labelled ? labelled : around, is_trial);
    if (scope.scope || made_by.id || is_trial) {
      correlations_.set_origin(call.correlationId, {scope.scope, made_by.id, is_trial});
    }
    if (kind != CallKind::kCopy && counters_.enabled()) {
      const char* symbol = config && !is_trial ? call.symbolName : nullptr;
      counters_.before_launch({call.context, call.correlationId, symbol,
                               config.value_or(LaunchConfig{}), scope, made_by.id},
                              !contexts_.capture_open());
    }
    if (labelled) owner_.profiler->leave(*labelled);
  }

  void on_exit(CUpti_CallbackId id, const CUpti_CallbackData& call) {
    const CUresult result = *static_cast<const CUresult*>(call.functionReturnValue);
    const CallKind kind = kinds_[id];
    if (kind == CallKind::kBeginCapture) {
      if (result == CUDA_SUCCESS) contexts_.capture_began();
    } else if (kind == CallKind::kEndCapture) {
      if (ends_capture(result)) contexts_.capture_ended();
    } else if (kind == CallKind::kKernel || kind == CallKind::kGraph) {
      counters_.after_launch(call.context, call.correlationId, result);
    }
  }

  /// A capture that went wrong still ends; a call on the wrong stream or thread ends none.
  static bool ends_capture(CUresult result) {
    return result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
           result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  }

  void read_devices() {
    const BlockedSignals while_allocating;
    std::vector<cudaOccDeviceProp> limits;
    for (const Device& device : devices()) limits.push_back(read_occupancy_limits(device.index));
    reader_->set_occupancy_limits(std::move(limits));
    note_devices(sink_);
  }

  const Owner owner_;
  Sink& sink_;
  FunctionLabels& function_labels_ = function_labels();
  /// 0 until every submission is sure to have a record.
  std::atomic<uint64_t> serial_{0};
  std::atomic<uint32_t> last_submission_{0};
  std::vector<CallKind> kinds_;
  Correlations correlations_;
  ContextTracker contexts_;
  CounterCollector counters_;
  std::optional<ActivityReader> reader_;
  /// Orders flushing and stopping. No callback takes it, so it may be held across CUPTI calls.
  std::mutex control_;
  std::optional<Run::Loan> loan_;
  /// Last, so that callbacks have ended before the rest goes.
  std::optional<Subscription> subscription_;
};

}  // namespace

std::shared_ptr<Toolkit> make_cupti_toolkit(const Owner& owner) {
  return std::make_shared<CuptiToolkit>(owner);
}

}  // namespace kernelprof
