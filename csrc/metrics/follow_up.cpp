#include "metrics/follow_up.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace kernelprof {

std::vector<std::string> choose_metrics(const std::vector<FollowUp>& follow_ups,
                                        const std::map<std::string, double>& measured) {
  const auto holds = [&](const Condition& condition) {
    double largest = NAN;
    for (const std::string& name : condition.metrics) {
      if (const auto found = measured.find(name); found != measured.end()) {
        largest = std::fmax(largest, found->second);
      }
    }
    return std::isnan(largest) || (condition.low <= largest && largest < condition.high);
  };
  std::set<std::string> chosen;
  for (const FollowUp& follow_up : follow_ups) {
    if (std::all_of(follow_up.conditions.begin(), follow_up.conditions.end(), holds)) {
      chosen.insert(follow_up.metrics.begin(), follow_up.metrics.end());
    }
  }
  return {chosen.begin(), chosen.end()};
}

}  // namespace kernelprof
