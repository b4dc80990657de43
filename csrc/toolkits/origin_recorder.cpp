#include "toolkits/origin_recorder.h"

namespace kernelprof {
namespace {

/// Its `caller` is 0 between calls.
thread_local Origin under_way;

uint64_t node_id(CUgraphNode node) {
  uint64_t id = 0;
  KP_CUPTI(cuptiGetGraphNodeId, node, &id);
  return id;
}

}  // namespace

OriginRecorder::OriginRecorder(const Owner& owner, Correlations& correlations)
    : sink_(*owner.sink), correlations_(correlations), operators_(owner.sink, owner.clock) {}

Caller OriginRecorder::enter(uint32_t correlation) {
  if (this_thread().calls_for_us) return {};
  const Caller caller = current_caller();
  under_way = {kAbsent, claim_operator(), correlations_.unique(correlation), caller.id};
  sink_.write(under_way);
  return caller;
}

void OriginRecorder::leave() { under_way.caller = 0; }

void OriginRecorder::on_node(CUpti_CallbackId id, const CUpti_GraphData& graph) {
  const BlockedSignals while_allocating;
  const uint64_t node = node_id(graph.node);
  // Instantiating makes a clone of each node, and it is the clones that run.
  const bool is_clone = id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED;
  const uint64_t original = is_clone ? node_id(graph.originalNode) : 0;
  std::unique_lock lock(mutex_);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING) return void(nodes_.erase(node));
  const auto known = nodes_.find(original);
  Origin origin = !is_clone ? under_way : known == nodes_.end() ? Origin{} : known->second;
  if (!origin.caller) return;
  origin.graph_node = static_cast<int64_t>(node);
  origin.correlation = 0;
  nodes_[node] = origin;
  lock.unlock();
  sink_.write(origin);
}

}  // namespace kernelprof
