#pragma once

#include <map>
#include <string>
#include <vector>

namespace kernelprof {

/// Holds if the largest of `metrics` is at least `low` and under `high`, or if none was measured.
struct Condition {
  std::vector<std::string> metrics;
  double low;
  double high;
};

/// Metrics that are worth a second replay if the first one's values meet every condition. They
/// are data, so that the choice is made inside a launch call with no Python at hand.
struct FollowUp {
  std::vector<std::string> metrics;
  std::vector<Condition> conditions;
};

/// The distinct metrics that `measured` calls for.
std::vector<std::string> choose_metrics(const std::vector<FollowUp>& follow_ups,
                                        const std::map<std::string, double>& measured);

}  // namespace kernelprof
