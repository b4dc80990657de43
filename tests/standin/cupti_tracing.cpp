// The stand-in CUPTI: the subscriber, its callbacks, and activity buffers.

#include <unistd.h>

#include <atomic>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <set>
#include <thread>
#include <utility>

#include "cupti_standin.h"

using namespace standin;

namespace {

/// Far fewer than fit, so that tests cross many buffers.
constexpr size_t kRecordsPerBuffer = 50;
constexpr size_t kLargestRecord = sizeof(CUpti_ActivityKernel10);

struct Buffer {
  uint8_t* memory;
  std::thread::id thread;
  size_t capacity;
  std::vector<Work> records;

  bool full() const { return records.size() == capacity; }
  bool finished() const {
    for (const Work& work : records) {
      if (work.start + work.duration > now()) return false;
    }
    return true;
  }
};

struct Tracing {
  std::mutex mutex;
  CUpti_CallbackFunc callback = nullptr;
  void* userdata = nullptr;
  std::set<std::pair<CUpti_CallbackDomain, CUpti_CallbackId>> enabled;
  std::set<CUpti_ActivityKind> kinds;
  std::set<std::pair<CUpti_ActivityKind, CUpti_CallbackId>> silenced;
  CUpti_ActivityThreadIdType thread_ids = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::list<Buffer> buffers;
  size_t dropped = 0;
  bool attached = false;
  std::mutex delivering;
};

Tracing& state = *new Tracing;
pid_t attached_in = 0;
thread_local bool in_buffer_callback = false;
thread_local bool in_exit_callback = false;

const auto subscriber = reinterpret_cast<CUpti_SubscriberHandle>(&state);

/// As of another tool's timestamp callback, until the product registers one.
int64_t clock_offset() { return option("has_timestamp_callback") ? 0 : option("clock_offset"); }

CUpti_ActivityKind kind_of(const Work& work) {
  constexpr CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                          CUPTI_ACTIVITY_KIND_MEMCPY,
                                          CUPTI_ACTIVITY_KIND_MEMSET,
                                          CUPTI_ACTIVITY_KIND_DRIVER,
                                          CUPTI_ACTIVITY_KIND_RUNTIME,
                                          CUPTI_ACTIVITY_KIND_MEMORY2,
                                          CUPTI_ACTIVITY_KIND_MEMORY2};
  return kinds[work.kind];
}

template <class Record>
Record& place_timed(const Work& work, uint8_t*& position) {
  auto& record = *new (position) Record{};
  position += sizeof record;
  record.kind = kind_of(work);
  if (work.start && work.start + work.duration <= now()) {
    record.start = work.start + clock_offset();
    record.end = record.start + work.duration;
  }
  record.correlationId = work.correlation;
  return record;
}

template <class Record>
Record& place(const Work& work, uint8_t*& position) {
  auto& record = place_timed<Record>(work, position);
  record.deviceId = work.stream->context->device;
  record.streamId = work.stream->id;
  record.contextId = work.stream->context->device + 1;
  record.graphId = work.graph;
  record.graphNodeId = uint64_t{work.graph} << 32 | work.node;
  return record;
}

void place_call(const Work& work, uint8_t*& position) {
  auto& call = place_timed<CUpti_ActivityAPI>(work, position);
  call.cbid = work.call;
  call.returnValue = work.result;
  const bool system = state.thread_ids == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
  call.threadId = system ? work.thread : ~work.thread;
}

void place_allocation(const Work& work, uint8_t*& position) {
  auto& memory = *new (position) CUpti_ActivityMemory4{};
  position += sizeof memory;
  memory.kind = kind_of(work);
  memory.memoryOperationType = work.kind == Work::kRelease
                                   ? CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE
                                   : CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION;
  memory.memoryKind = work.host_memory;
  memory.correlationId = work.correlation;
  memory.address = work.address;
  memory.bytes = work.bytes;
  memory.timestamp = work.start + clock_offset();
  memory.deviceId = work.stream->context->device;
}

void deliver(const Buffer& buffer) {
  std::map<CUfunction, std::string> names;  // they last only as long as the callback
  uint8_t* position = buffer.memory;
  // Backwards, as no order is promised.
  for (auto work = buffer.records.rbegin(); work != buffer.records.rend(); ++work) {
    if (work->kind == Work::kKernel) {
      auto& kernel = place<CUpti_ActivityKernel10>(*work, position);
      kernel.name = names.try_emplace(work->function, work->function->name).first->second.c_str();
      kernel.gridX = work->grid[0], kernel.gridY = work->grid[1], kernel.gridZ = work->grid[2];
      kernel.blockX = work->block[0], kernel.blockY = work->block[1],
      kernel.blockZ = work->block[2];
      kernel.registersPerThread = work->function->registers;
      kernel.staticSharedMemory = work->function->static_shared;
      kernel.dynamicSharedMemory = work->dynamic_shared;
      kernel.clusterX = work->cluster[0], kernel.clusterY = work->cluster[1];
      kernel.clusterZ = work->cluster[2];
      kernel.maxActiveClusters = work->cluster[0] ? kActiveClusters : 0;
    } else if (work->kind == Work::kCopy) {
      auto& copy = place<CUpti_ActivityMemcpy6>(*work, position);
      copy.bytes = work->bytes;
      copy.copyKind = work->direction;
      copy.srcKind = copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
      if (work->direction == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD) copy.srcKind = work->host_memory;
      if (work->direction == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH) copy.dstKind = work->host_memory;
    } else if (work->kind == Work::kMemset) {
      auto& set = place<CUpti_ActivityMemset4>(*work, position);
      set.bytes = work->bytes;
      set.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    } else if (work->call) {
      place_call(*work, position);
    } else {
      place_allocation(*work, position);
    }
  }
  in_buffer_callback = true;
  const size_t size = position - buffer.memory;
  state.complete(nullptr, 0, buffer.memory, size, size);
  in_buffer_callback = false;
  for (auto& entry : names) std::fill(entry.second.begin(), entry.second.end(), '?');
  tally("buffers", -1);
}

/// Delivers the chosen buffers, newest first, from a thread that is not the caller's.
template <class Predicate>
void deliver_where(Predicate chosen) {
  std::lock_guard delivering(state.delivering);
  std::list<Buffer> ready;
  {
    std::lock_guard lock(state.mutex);
    for (auto buffer = state.buffers.begin(); buffer != state.buffers.end();) {
      const auto candidate = buffer++;
      if (chosen(*candidate)) ready.splice(ready.begin(), state.buffers, candidate);
    }
  }
  if (ready.empty()) return;
  std::thread([&] {
    for (const Buffer& buffer : ready) deliver(buffer);
  }).join();
}

void record(const Work& work) {
  std::unique_lock lock(state.mutex);
  if (!state.kinds.count(kind_of(work))) return;
  if (work.call) tally("call records", 1);
  if (option("drop_records") && !work.call) {
    ++state.dropped;
    return;
  }
  for (auto buffer = state.buffers.rbegin(); buffer != state.buffers.rend(); ++buffer) {
    if (buffer->thread != std::this_thread::get_id()) continue;
    if (buffer->full()) break;
    return buffer->records.push_back(work);
  }
  uint8_t* memory = nullptr;
  size_t size = 0, most_records = 0;
  in_buffer_callback = true;
  state.request(&memory, &size, &most_records);
  in_buffer_callback = false;
  if (!memory || reinterpret_cast<uintptr_t>(memory) % 8 || size < 4096 || size % 8 ||
      most_records) {
    violation("a missing, misaligned or small activity buffer");
    return;
  }
  tally("buffers", 1);
  state.buffers.push_back({memory,
                           std::this_thread::get_id(),
                           std::min(kRecordsPerBuffer, size / kLargestRecord),
                           {work}});
  lock.unlock();
  deliver_where([](const Buffer& b) { return b.full() && b.finished(); });
}

void call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  std::unique_lock lock(state.mutex);
  const auto callback = state.enabled.count({domain, id}) ? state.callback : nullptr;
  lock.unlock();
  if (!callback) return;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) tally("callbacks", 1);
  const InCallback inside;
  const bool before = std::exchange(spared, false);
  callback(state.userdata, domain, id, data);
  spared = before;
}

/// Buffers are not given back.
void finalize() {
  finalize_profiler();
  finalize_lines();
  std::lock_guard delivering(state.delivering);
  std::lock_guard lock(state.mutex);
  tally("subscribers", -(state.callback != nullptr));
  tally("buffers", -static_cast<int>(state.buffers.size()));
  tally("attachments", -std::exchange(state.attached, false));
  state.callback = nullptr;
  state.request = nullptr;
  state.enabled.clear();
  state.kinds.clear();
  state.buffers.clear();
  state.thread_ids = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
}

/// Whether CUPTI has given up, as a test ordered.
bool fails_fatally() {
  if (!option("fatal_error")) return false;
  CUpti_StateData data{};
  data.notification.result = CUPTI_ERROR_OUT_OF_MEMORY;
  data.notification.message = "no device memory for its buffers";
  call_back(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &data);
  finalize();
  return true;
}

class Hooks final : public Tool {
  bool watches(CUpti_CallbackId id) override {
    std::lock_guard lock(state.mutex);
    return state.enabled.count({CUPTI_CB_DOMAIN_DRIVER_API, id});
  }

  bool records(CUpti_CallbackDomain domain, CUpti_CallbackId id) override {
    const auto kind = domain == CUPTI_CB_DOMAIN_DRIVER_API ? CUPTI_ACTIVITY_KIND_DRIVER
                                                           : CUPTI_ACTIVITY_KIND_RUNTIME;
    std::lock_guard lock(state.mutex);
    return state.kinds.count(kind) && !state.silenced.count({kind, id});
  }

  bool traces_kernels() override { return standin::traces_kernels(); }
  bool patches_kernels() override { return is_patching(); }

  void on_resource(CUpti_CallbackId id, CUpti_ResourceData data) override {
    if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) note_module_load();
    in_resource_callback = true;
    call_back(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
    in_resource_callback = false;
  }

  void on_call(CUpti_CallbackId id, CUpti_CallbackData& call) override {
    const bool before = std::exchange(in_exit_callback, call.callbackSite == CUPTI_API_EXIT);
    const bool was_in_entry =
        std::exchange(in_entry_callback, in_entry_callback || !in_exit_callback);
    call_back(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
    in_entry_callback = was_in_entry;
    in_exit_callback = before;
  }

  void on_work(const Work& work) override {
    if (work.kind == Work::kKernel && fails_fatally()) return;
    if (work.kind == Work::kKernel) measure_lines(work);
    Work seen = work;
    if (work.kind == Work::kKernel && replay(work)) {
      seen.start = 0;
      Work restore = seen;  // of memory, between passes
      restore.kind = Work::kCopy;
      restore.direction = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD;
      record(restore);
    }
    if (!work.call && (option("zero_timestamps") || work.faults)) seen.start = 0;
    if (!work.call && option("counters_hide_times") && holds_counters()) seen.start = 0;
    record(seen);
  }
};

/// Of a tool that traces without subscribing. Freeing its buffer would crash.
void CUPTIAPI lend_rivals(uint8_t** buffer, size_t* size, size_t* most_records) {
  alignas(8) static uint8_t memory[kRecordsPerBuffer * kLargestRecord];
  *buffer = memory;
  *size = sizeof memory;
  *most_records = 0;
}

void CUPTIAPI read_rivals(CUcontext, uint32_t, uint8_t*, size_t, size_t) {
  tally("rival's reads", 1);
}

CUptiResult refuse(const char* what) {
  violation(what);
  return CUPTI_ERROR_INVALID_OPERATION;
}

}  // namespace

thread_local bool standin::in_resource_callback = false, standin::in_entry_callback = false;

bool standin::traces_kernels() {
  std::lock_guard lock(state.mutex);
  return state.kinds.count(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

void standin::stop_tracing_kernels() {
  std::lock_guard lock(state.mutex);
  state.kinds.erase(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

bool standin::forked() { return attached_in && attached_in != getpid(); }

#define STANDIN_SUBSCRIBED_CALL()                                               \
  STANDIN_CUPTI_CALL();                                                         \
  if (in_buffer_callback) return refuse("a CUPTI call from a buffer callback"); \
  std::unique_lock lock(state.mutex);                                           \
  if (!state.callback) return refuse("a tracing call without the subscription")

extern "C" {

void standin_set(const char* name, long value);

void standin_rival_traces() {
  std::lock_guard lock(state.mutex);
  if (!tool) tool = new Hooks;
  state.request = lend_rivals;
  state.complete = read_rivals;
  state.kinds.insert(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

CUptiResult cuptiFinalize() {
  STANDIN_CUPTI_CALL();
  if (initialized() && !in_exit_callback) violation("CUPTI was finalised outside an exit callback");
  if (state.callback) violation("CUPTI was finalised under a subscriber");
  finalize();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* timestamp) {
  STANDIN_CUPTI_CALL();
  *timestamp = now() + clock_offset();
  static std::atomic<int> calls{0};
  if (calls++ % 3 != 2) sleep_until(now() + option("timestamp_delay"));  // as when preempted
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  STANDIN_SUBSCRIBED_CALL();
  if (!state.kinds.empty()) return refuse("the clock was changed during tracing");
  if (std::abs(static_cast<int64_t>(clock()) - now()) > 1e9) return refuse("a wrong clock");
  standin_set(option("cupti_version") >= 130100 ? "has_timestamp_callback" : "zero_timestamps", 1);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* device) {
  STANDIN_CUPTI_CALL();
  *device = context->device;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  STANDIN_CUPTI_CALL();
  if (!node) return CUPTI_ERROR_INVALID_PARAMETER;
  *id = node->id;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream handle, uint8_t, uint32_t* id) {
  STANDIN_CUPTI_CALL();
  std::lock_guard lock(machine);
  const CUstream stream = resolve(handle, context);
  if (!stream) return CUPTI_ERROR_INVALID_STREAM;
  *id = stream->id;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                           void* data) {
  STANDIN_CUPTI_CALL();
  std::lock_guard lock(state.mutex);
  if (state.callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  if (!tool) tool = new Hooks;
  attached_in = getpid();
  if (option("ids_start_again")) restart_correlation_ids();
  tally("attachments", !std::exchange(state.attached, true));
  state.callback = callback;
  state.userdata = data;
  *handle = subscriber;
  tally("subscribers", 1);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  STANDIN_SUBSCRIBED_CALL();
  if (handle != subscriber) return CUPTI_ERROR_INVALID_PARAMETER;
  if (!state.kinds.empty() && !is_failing("cuptiActivityDisable")) {
    violation("tracing was left on at unsubscription");
  }
  state.callback = nullptr;
  state.enabled.clear();
  tally("subscribers", -1);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  STANDIN_SUBSCRIBED_CALL();
  if (handle != subscriber || id >= CUPTI_DRIVER_TRACE_CBID_SIZE)
    return CUPTI_ERROR_INVALID_PARAMETER;
  enable ? void(state.enabled.insert({domain, id})) : void(state.enabled.erase({domain, id}));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain domain) {
  STANDIN_SUBSCRIBED_CALL();
  for (CUpti_CallbackId id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; ++id)
    state.enabled.insert({domain, id});
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  STANDIN_SUBSCRIBED_CALL();
  state.request = request;
  state.complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  STANDIN_SUBSCRIBED_CALL();
  if (!state.request) return refuse("tracing was enabled before its buffer callbacks");
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) return refuse("the KERNEL kind serialises launches");
  state.kinds.insert(kind);
  state.silenced.erase(state.silenced.lower_bound({kind, 0}),
                       state.silenced.upper_bound({kind, ~0u}));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t enable) {
  STANDIN_SUBSCRIBED_CALL();
  if (!enable) state.silenced.insert({CUPTI_ACTIVITY_KIND_DRIVER, id});
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t enable) {
  STANDIN_SUBSCRIBED_CALL();
  if (!enable) state.silenced.insert({CUPTI_ACTIVITY_KIND_RUNTIME, id});
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType* type) {
  STANDIN_SUBSCRIBED_CALL();
  *type = state.thread_ids;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  STANDIN_SUBSCRIBED_CALL();
  if (state.kinds.count(CUPTI_ACTIVITY_KIND_DRIVER)) {
    return refuse("the type of thread ids changed during tracing");
  }
  state.thread_ids = type;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  STANDIN_SUBSCRIBED_CALL();
  state.kinds.erase(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  STANDIN_SUBSCRIBED_CALL();
  if (!state.request) return CUPTI_ERROR_INVALID_OPERATION;
  lock.unlock();
  if (is_sampling()) violation("activity was flushed during PC sampling");
  deliver_where(
      [=](const Buffer& b) { return flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED || b.finished(); });
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  STANDIN_SUBSCRIBED_CALL();
  *dropped = state.dropped;
  state.dropped = 0;
  return CUPTI_SUCCESS;
}
}
