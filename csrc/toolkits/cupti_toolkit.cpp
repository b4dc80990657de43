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
#include "toolkits/blind_spots.h"
#include "toolkits/context_tracker.h"
#include "toolkits/counter_collector.h"
#include "toolkits/driver_calls.h"
#include "toolkits/launch_watch.h"
#include "toolkits/origin_recorder.h"
#include "toolkits/subscription.h"
#include "toolkits/toolkit.h"

namespace kernelprof {
namespace {

constexpr Consequence kIncomplete{code::kMissingWork, "The trace may be incomplete"};
constexpr Consequence kNoDevices{code::kMissingDetails, "The devices could not be read"};
constexpr Consequence kNoCapturer{code::kMissingDetails,
                                  "Some of a graph's work counts for the call that replayed it"};
constexpr Consequence kNotReleased{code::kProfilerError, "CUPTI was not released cleanly"};

/// The first version whose record layouts we have not seen.
constexpr uint32_t kUnknownVersion = 130600;
constexpr int64_t kPollingNs = 1'000'000'000;

class CuptiToolkit final : public Toolkit, Listener {
 public:
  explicit CuptiToolkit(const Owner& owner)
      : owner_(owner), sink_(*owner.sink), counters_(owner, correlations_, errands_) {
    driver();
    if (!owner.options.is_the_runs) loan_.emplace(owner.options.prompt ? owner.profiler : nullptr);
    subscription_.emplace();
    reader_.emplace(owner, correlations_);
    if (owner.options.callers) origins_.emplace(owner, correlations_);
    if (const uint32_t version = cupti_version(); version >= kUnknownVersion) {
      sink_.warn(code::kSuspect,
                 "CUPTI " + std::to_string(version) +
                     " is newer than any whose records kernelprof knows; check the results.");
    }
    // The run starts while the driver does, and cannot ask it anything yet.
    if (!owner.options.is_the_runs) attempt(sink_, kNoDevices, [&] { read_devices(false); });
    std::vector<CUpti_CallbackId> watched, submissions;
    kinds_ = driver_call_kinds();
    for (CUpti_CallbackId id = 0; id < kinds_.size(); ++id) {
      const CallKind kind = kinds_[id];
      const bool needless = (kind == CallKind::kAllocation && !traces_allocators()) ||
                            (kind == CallKind::kWait && !origins_);
      if (kind != CallKind::kIgnored && !needless) watched.push_back(id);
      if (kind == CallKind::kKernel || kind == CallKind::kCopy) submissions.push_back(id);
    }
    launches_.emplace(sink_, owner.profiler->launches_unwatched, std::move(submissions),
                      [this] { return needs_every_launch() || sink_.has_open_scopes(); });
    subscription_->start(*this, watched, owner.options);
    serial_ = next_serial();
  }

  ~CuptiToolkit() override { launches_->finish(); }

  bool set_counters(const CounterOptions& options) override {
    counters_.configure(options);
    watch_launches();
    return true;
  }

  void watch_launches() override { launches_->resume(); }

  void wait() override {
    if (!Subscription::cupti_is_gone()) counters_.let_go(true);
    attempt(sink_, kNoDevices, [&] { read_devices(false); });
    contexts_.synchronize_all(sink_, launches_->has_missed_any());
  }

  void deliver() override {
    std::lock_guard lock(control_);
    if (!subscription_ || Subscription::cupti_is_gone()) return;
    attempt(sink_, kIncomplete, [&] {
      counters_.lines().unless_sampling([] { KP_CUPTI(cuptiActivityFlushAll, 0); });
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
      // Unless every submission was seen, it takes the next one to tell which were before now.
      cuts_at_next_ = launches_->has_missed_any();
      reader_->ignore_after(cuts_at_next_ ? std::nullopt : std::optional(last_submission_.load()));
      watch_launches();
    }
    launches_->finish();
    if (ending == Ending::kPoll) poll();
    std::unique_lock lock(control_);
    if (!subscription_) return;
    counters_.configure({});
    if (ending == Ending::kWait) wait();
    if (ending == Ending::kPoll && !Subscription::cupti_is_gone()) counters_.let_go();
    attempt_or_lose([&] {
      subscription_->drain();
      if (Subscription::cupti_is_gone()) return;
      count_dropped();
      require_own_records();
    });
    attempt(sink_, kNotReleased, [&] { subscription_->unsubscribe(); });
    subscription_.reset();
    origins_.reset();
    lock.unlock();  // the run may be waiting to poll us
    loan_.reset();
  }

 private:
  bool traces_allocators() const { return owner_.options.memory && owner_.options.callers; }
  bool needs_every_launch() const {
    return owner_.options.callers || counters_.enabled() || function_labels_.any();
  }
  Caller caller_of(const CUpti_CallbackData& call) {
    return origins_ ? origins_->enter(call.correlationId) : Caller{};
  }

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
      } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        on_resource(id, *static_cast<const CUpti_ResourceData*>(data));
      } else if (domain == CUPTI_CB_DOMAIN_STATE) {
        on_state(id, static_cast<const CUpti_StateData*>(data)->notification.message);
      }
    });
  }

  void on_resource(CUpti_CallbackId id, const CUpti_ResourceData& resource) {
    switch (id) {
      case CUPTI_CBID_RESOURCE_CONTEXT_CREATED:
        contexts_.created(resource.context);
        if (owner_.options.memory) record_context();
        return;
      case CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING:
        counters_.leave(resource.context);
        return contexts_.destroyed(resource.context);
      case CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING:
        return contexts_.destroyed(resource.resourceHandle.stream);
      case CUPTI_CBID_RESOURCE_MODULE_LOADED:
        return on_module(*static_cast<CUpti_ModuleResourceData*>(resource.resourceDescriptor));
      case CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING:
        return modules_.unloaded();
      case CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED:
      case CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED:
      case CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING:
        attempt(sink_, kNoCapturer, [&] {
          if (origins_)
            origins_->on_node(id, *static_cast<CUpti_GraphData*>(resource.resourceDescriptor));
        });
    }
  }

  void on_module(const CUpti_ModuleResourceData& module) {
    counters_.lines().loaded(module);
    modules_.loaded(module);
    if (origins_) origins_->on_module();
  }

  void record_context() {
    const BlockedSignals while_allocating;
    const uint32_t caller = origins_ ? current_caller().id : 0;
    Batch batch;
    batch.allocations.push_back(
        {owner_.clock.now(), kAbsent, kAbsent, 0, caller, kAbsent, kContextMemory, false});
    sink_.write(batch);
    // That the GPU was used at all must outlive even an immediate crash.
    if (owner_.options.prompt) owner_.profiler->flush();
  }

  void on_state(CUpti_CallbackId id, const char* message) {
    const bool fatal = id == CUPTI_CBID_STATE_FATAL_ERROR;
    if (fatal) {
      counters_.abandon();
      Subscription::forget_cupti();
      sink_.note("lost", "");
    }
    sink_.warn(fatal ? code::kMissingWork : code::kProfilerError,
               std::string(fatal ? "CUPTI failed, and traced nothing more: " : "CUPTI reports: ") +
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
        return correlations_.set_origin(call.correlationId, {kNoScope, caller_of(call).id});
      case CallKind::kWaitForContext:
        hide_if_ours(call.correlationId);
        [[fallthrough]];
      case CallKind::kWait:
        return void(caller_of(call));
      case CallKind::kDestroyContext:
        contexts_.about_to_destroy(
            static_cast<const cuCtxDestroy_v2_params*>(call.functionParams)->ctx);
        [[fallthrough]];
      case CallKind::kResetContext:  // its records would go with it
        counters_.leave(nullptr);
        return KP_CUPTI(cuptiActivityFlushAll, 0);
      case CallKind::kBeginCapture:  // nothing says that unpatching leaves a capture whole
        if (counters_.lines().is_armed()) counters_.let_go();
        return;
      default:
        return;
    }
  }

  /// Inside a runtime call, our own calls have the id of the program's launch.
  void hide_if_ours(uint32_t correlation) {
    ThreadState& thread = this_thread();
    Submission& last = thread.last_submission;
    if (!thread.calls_for_us || correlation == last.correlation) return;
    correlations_.hide(correlation);
    // Its record then stands in for the last submission's. A replay's own wait may have none.
    if (launches_->has_missed_any() && !counters_.enabled()) {
      last.toolkit = serial_;
      last.correlation = correlation;
    }
  }

  void on_submission(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& call) {
    ThreadState& thread = this_thread();
    Submission& last = thread.last_submission;
    last.toolkit = serial_.load(std::memory_order_relaxed);
    last.correlation = call.correlationId;
    last_submission_.store(call.correlationId, std::memory_order_relaxed);

    if (cuts_at_next_ && cuts_at_next_.exchange(false)) reader_->ignore_after(last.correlation - 1);

    const auto config = launch_arguments(id, call.functionParams);
    if (contexts_.submitted(last, call.context)) {
      attempt(sink_, kNoDevices, [&] { read_devices(true); });
    }
    if (config) {
      attempt(sink_,
              {code::kMissingWork,
               "A graph capture, or a stream of another context, may have gone unnoticed"},
              [&] { contexts_.look_at(last, config->stream); });
    }

    const auto function = reinterpret_cast<uintptr_t>(config ? config->function : nullptr);
    const uint32_t label = function_labels_.find(function);
    const EntryPtr& around = owner_.last_entry();
    const EntryPtr labelled =
        label ? owner_.profiler->enter(label, ScopeKind::kKernel, around) : nullptr;
    const Caller made_by = caller_of(call);
    const bool is_trial = thread.tunes || made_by.tunes;
    const Attribution scope = sink_.submit(labelled ? labelled : around, is_trial);
    const bool is_graph = kind == CallKind::kGraph;
    if (scope.scope || made_by.id || is_trial || is_graph) {
      correlations_.set_origin(call.correlationId, {scope.scope, made_by.id, is_trial, is_graph});
    }
    if (!is_graph) launches_->saw(scope.scope || is_trial || needs_every_launch());
    if (kind == CallKind::kCopy) {
      if (counters_holder()) counters_.let_go();
    } else if (counters_.enabled()) {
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
    if (origins_) origins_->leave();
    if (kind == CallKind::kBeginCapture) {
      if (result == CUDA_SUCCESS) contexts_.capture_began();
    } else if (kind == CallKind::kEndCapture) {
      if (ends_capture(result)) contexts_.capture_ended();
    } else if (kind == CallKind::kKernel || kind == CallKind::kGraph) {
      counters_.after_launch(call.correlationId, result);
    }
  }

  /// A capture that went wrong still ends; a call on the wrong stream or thread ends none.
  static bool ends_capture(CUresult result) {
    return result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
           result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  }

  void read_devices(bool in_callback) {
    if (has_devices_) return;
    const BlockedSignals while_allocating;
    const auto read = [sink = owner_.sink] {
      std::vector<cudaOccDeviceProp> limits;
      for (const Device& device : devices()) limits.push_back(read_occupancy_limits(device.index));
      note_devices(*sink);
      return limits;
    };
    auto limits = in_callback ? errands_.run(read) : read();
    if (limits.empty()) return;
    reader_->set_occupancy_limits(std::move(limits));
    has_devices_ = true;
  }

  const Owner owner_;
  Sink& sink_;
  FunctionLabels& function_labels_ = function_labels();
  /// 0 until every submission is sure to have a record.
  std::atomic<uint64_t> serial_{0};
  std::atomic<uint32_t> last_submission_{0};
  std::vector<CallKind> kinds_;
  std::atomic<bool> cuts_at_next_{false};
  std::atomic<bool> has_devices_{false};
  Correlations correlations_;
  Errands errands_;
  ContextTracker contexts_{errands_};
  ModuleWatch modules_{sink_};
  CounterCollector counters_;
  std::optional<ActivityReader> reader_;
  std::optional<LaunchWatch> launches_;
  std::optional<OriginRecorder> origins_;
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
