#include "traced_records.h"

#include <algorithm>
#include <cmath>

#include "names.h"

namespace kernelprof {

void TracedRecords::add(const Batch& batch) {
  for (const Scope& scope : batch.scopes) {
    if (scope.kind == ScopeKind::kKernel) {
      kernel_labels_[scope.id] = scope.label;
    } else if (scope.kind != ScopeKind::kContinuation && !scope.used_gpu &&
               scope.duration_ns != kAbsent) {
      Launch call;
      call.start_ns = scope.start_ns - base_ns_;
      call.duration_ns = scope.duration_ns;
      records_.push_back({labels().at(scope.label), "", call, true, {}});
    }
  }

  std::unordered_map<uint32_t, std::map<std::string, double>> metrics;
  for (const CounterValue& counter : batch.counters) {
    if (std::isnan(counter.value)) continue;
    metrics[counter.correlation][symbols().at(counter.metric)] = counter.value;
  }
  std::vector<Launch> launches = batch.launches;
  // A graph's nodes may have no id, and then only their times can order them.
  const bool by_time = std::any_of(launches.begin(), launches.end(),
                                   [](const Launch& launch) { return !launch.correlation; });
  std::stable_sort(launches.begin(), launches.end(), [=](const Launch& a, const Launch& b) {
    return by_time ? a.start_ns < b.start_ns : a.correlation < b.correlation;
  });
  for (Launch& launch : launches) {
    const std::string& symbol = symbols().at(launch.symbol);
    const auto label = kernel_labels_.find(launch.scope);
    const bool placed = launch.start_ns != kAbsent && !(launch.flags & kReplayed);
    launch.start_ns = placed ? std::max<int64_t>(launch.start_ns - base_ns_, 0) : kAbsent;
    TracedRecord& record = records_.emplace_back();
    record.name =
        label == kernel_labels_.end() ? readable_name(symbol) : labels().at(label->second);
    record.symbol = symbol;
    record.launch = launch;
    record.on_host = false;
    if (launch.flags & kReplayed) record.metrics = std::move(metrics[launch.correlation]);
  }
}

std::vector<KernelStatistics> TracedRecords::statistics() const {
  // A name's figures come from its best kind of record alone: traced, replayed, then host.
  std::map<std::string, std::map<int, KernelStatistics>> by_name;
  for (const TracedRecord& record : records_) {
    if (record.launch.duration_ns == kAbsent) continue;
    const bool replayed = record.launch.flags & kReplayed;
    const double milliseconds = static_cast<double>(record.launch.duration_ns) / 1e6;
    KernelStatistics& result = by_name[record.name][record.on_host ? 2 : replayed];
    if (result.counter == 0) {
      result = {record.name, 0, milliseconds, milliseconds, 0, replayed, record.on_host};
    }
    ++result.counter;
    result.min = std::min(result.min, milliseconds);
    result.max = std::max(result.max, milliseconds);
    result.total += milliseconds;
  }
  std::vector<KernelStatistics> results;
  for (const auto& entry : by_name) results.push_back(entry.second.begin()->second);
  std::stable_sort(results.begin(), results.end(),
                   [](const auto& a, const auto& b) { return a.total > b.total; });
  return results;
}

}  // namespace kernelprof
