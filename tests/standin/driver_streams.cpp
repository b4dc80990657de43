// The stand-in driver: streams, events, graphs, and the calls that submit work.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <set>

#include "machine.h"

using namespace standin;

struct CUevent_st {
  CUcontext context;
  unsigned long long context_id;
  bool timing;
  int64_t time = 0;  ///< 0 until recorded
  CUstream stream = nullptr;
};

namespace {

constexpr int64_t kLatencyNs = 1000;

/// A kernel that waits for a flag of the host's takes this long instead, and holds its stream.
constexpr int64_t kGateNs = 100'000;
thread_local volatile uint32_t* gate_flags = nullptr;

/// The host waits for the GPU, so a gate that it has not opened runs out of patience.
void wait_at_gate() {
  if (gate_flags && !gate_flags[0]) gate_flags[1] = 1;
  gate_flags = nullptr;
}

auto& events = *new std::set<CUevent>;
auto& created_streams = *new std::set<CUstream>;
auto& ever_held = *new std::set<CUstream>;
unsigned last_stream_id = 12;
std::atomic<uint32_t> last_graph_id{0};
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

/// When the stream can take more. The legacy stream and the blocking ones wait for each other.
int64_t free_at(CUstream stream) {
  const CUstream legacy = stream->context->streams.front();
  int64_t time = stream->busy_until;
  for (const CUstream other : stream->context->streams) {
    if (stream->blocking && other->blocking && (stream == legacy || other == legacy)) {
      time = std::max(time, other->busy_until);
    }
  }
  return time;
}

/// When work that is sent now can start.
int64_t next_start(CUstream stream) {
  return std::max(stream->held ? 0 : now() + kLatencyNs, free_at(stream));
}

/// Invalidates the captures under way, or those of blocking streams; whether there were any.
bool break_captures(CUcontext context, bool only_blocking = false) {
  bool any = false;
  for (const CUstream stream : context->streams) {
    if (stream->capture && (stream->blocking || !only_blocking))
      any = stream->capture->invalid = true;
  }
  return any;
}

/// The handles are valid only during the callback.
void report_node(CUpti_CallbackId id, const Work& work, const Work* original = nullptr) {
  const auto node_of = [](const Work& of) {
    return CUgraphNode_st{uint64_t{of.graph} << 32 | of.node};
  };
  CUgraphNode_st node = node_of(work), before = node_of(original ? *original : work);
  CUpti_GraphData graph{};
  graph.node = &node;
  graph.originalNode = original ? &before : nullptr;
  CUpti_ResourceData data{};
  data.resourceDescriptor = &graph;
  if (tool) tool->on_resource(id, data);
}

CUresult submit(Work work, CUstream handle, uint32_t correlation) {
  {
    std::unique_lock lock(machine);
    const CUstream stream = work.stream = resolve(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture) {
      work.graph = stream->capture->id;
      work.node = stream->capture->nodes.size();
      stream->capture->nodes.push_back(work);
      lock.unlock();
      report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, work);
      return CUDA_SUCCESS;
    }
    if (stream == current()->streams.front() && break_captures(current(), true)) {
      return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    }
    work.correlation = correlation;
    work.start = next_start(stream);
    if (work.holds) stream->held = true, ever_held.insert(stream);
    stream->busy_until = work.start + work.duration;
    if (work.faults) stream->context->faults_at = stream->busy_until;
  }
  if (tool) tool->on_work(work);
  return CUDA_SUCCESS;
}

template <class Shape>
CUresult launch(CUpti_CallbackId id, const void* params, CUfunction handle, const Shape& shape,
                void** arguments, std::array<unsigned, 3> cluster = {}) {
  Work work{Work::kKernel,
            launchable(handle),
            {shape.gridDimX, shape.gridDimY, shape.gridDimZ},
            {shape.blockDimX, shape.blockDimY, shape.blockDimZ},
            shape.sharedMemBytes,
            cluster};
  if (!work.function) return CUDA_ERROR_INVALID_HANDLE;
  const std::string& name = work.function->name;
  work.duration = name.find("spin") == name.npos ? 2000 + static_cast<int64_t>(work.threads() / 32)
                                                 : *static_cast<int64_t*>(arguments[0]);
  if (tool && tool->traces_kernels())
    work.duration += option("ns_per_traced_block") * work.blocks();
  work.faults = name == "fault";
  if (name.find("gate") != name.npos) {
    gate_flags = *static_cast<volatile uint32_t**>(arguments[0]);
    work.duration = kGateNs;
  }
  work.holds = name.find("gate") != name.npos || option("hold_stream");
  return traced(id, params, name.c_str(), [&](uint32_t correlation) {
    if (tool && tool->patches_kernels()) work.duration *= 20;
    if (!work.threads() || work.threads() > 1024 * work.blocks()) return CUDA_ERROR_INVALID_VALUE;
    return submit(work, shape.hStream, correlation);
  });
}

CUresult transfer(
    CUpti_CallbackId id, CUpti_ActivityMemcpyKind direction, size_t bytes, CUstream stream,
    bool wait, const void* on_host = nullptr, const std::function<void()>& move = [] {}) {
  Work work{direction ? Work::kCopy : Work::kMemset};
  work.bytes = bytes;
  work.direction = direction;
  if (is_pinned(on_host)) work.host_memory = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
  work.duration = 1000 + static_cast<int64_t>(bytes / 25);
  return traced(id, nullptr, nullptr, [&](uint32_t correlation) {
    move();
    const CUresult result = submit(work, stream, correlation);
    if (wait && result == CUDA_SUCCESS) sleep_until(resolve(stream)->busy_until);
    return result;
  });
}

/// With the machine locked.
CUresult check_event(CUevent event, const char* call) {
  if (events.count(event) && event->context->id == event->context_id)
    return state_of(event->context);
  violation(std::string(call) + " on an event that is gone");
  return CUDA_ERROR_INVALID_HANDLE;
}

/// The time of an event, for the calls that a global capture forbids.
CUresult event_time(CUevent event, const char* call, int64_t& time) {
  std::lock_guard lock(machine);
  if (const CUresult result = check_event(event, call)) return result;
  if (capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED && break_captures(event->context)) {
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  time = event->time;
  return CUDA_SUCCESS;
}

void* host(CUdeviceptr pointer) { return reinterpret_cast<void*>(pointer); }

}  // namespace

CUstream standin::resolve(CUstream handle, CUcontext context) {
  if (!context || !context->id) return nullptr;
  const auto& streams = context->streams;
  if (!handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD)
    return streams.front();
  if (!created_streams.count(handle)) return nullptr;
  const auto& own = handle->context->streams;
  return std::count(own.begin(), own.end(), handle) ? handle : nullptr;
}

#define STANDIN_STREAM_CALL()              \
  STANDIN_DRIVER_CALL();                   \
  std::unique_lock lock(machine);          \
  const CUstream stream = resolve(handle); \
  if (!stream) return CUDA_ERROR_INVALID_HANDLE

extern "C" {

CUresult cuCtxSynchronize() {
  STANDIN_DRIVER_CALL();
  return traced(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, [](uint32_t) {
    std::unique_lock lock(machine);
    if (break_captures(current())) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    wait_at_gate();
    int64_t done = 0;
    for (const CUstream stream : current()->streams) {
      done = std::max(done, stream->busy_until);
      stream->held = false;
    }
    lock.unlock();
    sleep_until(done);
    return state_of(current());
  });
}

void standin_release_streams() {
  std::lock_guard lock(machine);
  for (const CUstream stream : ever_held) stream->held = false;
  ever_held.clear();
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  STANDIN_DRIVER_CALL();
  std::lock_guard lock(machine);
  *stream = new CUstream_st{current(), ++last_stream_id, !(flags & CU_STREAM_NON_BLOCKING)};
  current()->streams.push_back(*stream);
  created_streams.insert(*stream);
  tally("streams", 1);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int) {
  return cuStreamCreate(stream, flags);
}

// The stream stays in its context, whose synchronisation must still wait for its work.
CUresult cuStreamDestroy(CUstream stream) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  CUpti_ResourceData data{};
  data.resourceHandle.stream = stream;
  if (tool) tool->on_resource(CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING, data);
  tally("streams", -1);
  return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream handle, unsigned long long* id) {
  STANDIN_STREAM_CALL();
  *id = stream->id;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  STANDIN_STREAM_CALL();
  *context = stream->context;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetGreenCtx(CUstream handle, CUgreenCtx* green) {
  STANDIN_STREAM_CALL();
  *green = option("green_context") ? reinterpret_cast<CUgreenCtx>(stream->context) : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
  STANDIN_STREAM_CALL();
  const int64_t done = free_at(stream);
  stream->held = false;
  lock.unlock();
  return traced(CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize, [=](uint32_t) {
    sleep_until(done);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamQuery(CUstream handle) {
  STANDIN_STREAM_CALL();
  return stream->held || free_at(stream) > now() ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  STANDIN_STREAM_CALL();
  *status = stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  for (const CUstream other : current()->streams) {
    if (stream == current()->streams.front() && other->capture && other->blocking) {
      return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode) {
  return traced(CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2, nullptr, nullptr, [&](uint32_t) {
    STANDIN_STREAM_CALL();
    stream->capture = new CUgraph_st{++last_graph_id};
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return traced(CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, nullptr, nullptr, [&](uint32_t) {
    STANDIN_STREAM_CALL();
    if (!stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    *graph = stream->capture;
    stream->capture = nullptr;
    return (*graph)->invalid ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode*, size_t* count) {
  *count = graph->nodes.size();
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  // What runs is a clone with ids of its own, and each of its nodes is reported twice.
  const auto clone = new CUgraph_st{++last_graph_id, graph->nodes};
  for (Work& node : clone->nodes) {
    node.graph = clone->id;
    report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, node);
    report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, node, &graph->nodes[node.node]);
  }
  *executable = reinterpret_cast<CUgraphExec>(clone);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  for (const Work& node : graph->nodes)
    report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, node);
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  STANDIN_DRIVER_CALL();
  return traced(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, nullptr, nullptr, [&](uint32_t correlation) {
    correlation -= option("graph_ids_off_by");
    for (Work node : reinterpret_cast<CUgraph>(executable)->nodes) {
      if (node.kind != Work::kKernel && option("graph_copies_as_kernels")) {
        static CUfunc_st copy{"memcpy32_post", 16, 0}, set{"memset32", 16, 0};
        node.function = node.kind == Work::kCopy ? &copy : &set;
        node.kind = Work::kKernel;
        node.grid = node.block = {1, 1, 1};
      }
      if (const CUresult result = submit(node, stream, correlation)) return result;
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  STANDIN_DRIVER_CALL();
  std::lock_guard lock(machine);
  *event = new CUevent_st{current(), current()->id, !(flags & CU_EVENT_DISABLE_TIMING)};
  events.insert(*event);
  tally("events", 1);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  std::lock_guard lock(machine);
  if (const CUresult result = check_event(event, __func__)) return result;
  events.erase(event);
  delete event;
  tally("events", -1);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  STANDIN_STREAM_CALL();
  if (const CUresult result = check_event(event, __func__)) return result;
  if (event->context != stream->context) return CUDA_ERROR_INVALID_HANDLE;
  if (stream->capture ||
      (stream == current()->streams.front() && break_captures(current(), true))) {
    violation("an event was recorded during a graph capture");
  }
  event->time = stream->busy_until = next_start(stream);
  event->stream = stream;
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  int64_t time = 0;
  if (const CUresult result = event_time(event, __func__, time)) return result;
  return time > now() ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  int64_t time = 0;
  if (const CUresult result = event_time(event, __func__, time)) return result;
  sleep_until(time);
  std::lock_guard lock(machine);
  if (event->stream) event->stream->held = false;
  return CUDA_SUCCESS;
}

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  std::lock_guard lock(machine);
  for (const CUevent event : {start, end}) {
    if (const CUresult result = check_event(event, __func__)) return result;
    if (!event->time || !event->timing) return CUDA_ERROR_INVALID_HANDLE;
    if (event->time > now()) return CUDA_ERROR_NOT_READY;
  }
  if (start->context != end->context) return CUDA_ERROR_INVALID_HANDLE;
  *milliseconds = static_cast<float>(static_cast<double>(end->time - start->time) / 1e6);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream,
                        void** arguments, void** extra) {
  STANDIN_DRIVER_CALL();
  const cuLaunchKernel_params params{function, gx,     gy,     gz,        bx,   by,
                                     bz,       shared, stream, arguments, extra};
  return launch(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &params, function, params, arguments);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void** extra) {
  STANDIN_DRIVER_CALL();
  const cuLaunchKernelEx_params params{config, function, arguments, extra};
  std::array<unsigned, 3> cluster{};
  if (config->numAttrs && config->attrs->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
    const auto& shape = config->attrs->value.clusterDim;
    cluster = {shape.x, shape.y, shape.z};
  }
  return launch(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, &params, function, *config, arguments,
                cluster);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  STANDIN_DRIVER_CALL();
  return transfer(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoD_v2, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, bytes,
                  nullptr, true, from, [=] { std::memcpy(host(to), from, bytes); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  STANDIN_DRIVER_CALL();
  return transfer(CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoH_v2, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, bytes,
                  nullptr, true, to, [=] { std::memcpy(to, host(from), bytes); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  STANDIN_DRIVER_CALL();
  return transfer(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                  bytes, stream, false, from, [=] { std::memcpy(host(to), from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  STANDIN_DRIVER_CALL();
  return transfer(CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoHAsync_v2, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
                  bytes, stream, false, to, [=] { std::memcpy(to, host(from), bytes); });
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes) {
  STANDIN_DRIVER_CALL();
  std::memset(host(to), value, bytes);
  tally("bytes set", bytes);
  return transfer(CUPTI_DRIVER_TRACE_CBID_cuMemsetD8_v2, CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN, bytes,
                  nullptr, false);
}
}
