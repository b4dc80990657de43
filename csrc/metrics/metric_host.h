#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct CUpti_Profiler_Host_Object;

namespace kernelprof {

using Image = std::vector<uint8_t>;

struct MetricInfo {
  std::string name;
  std::string unit;
  std::string description;
};

std::vector<std::string> supported_chips();

/// The strings as CUPTI takes them; valid while `names` is.
std::vector<const char*> c_strings(const std::vector<std::string>& names);

/// CUPTI's knowledge of one chip's metrics. It needs no GPU.
class MetricHost {
 public:
  /// `availability` narrows the chip's counters to those of one real device.
  explicit MetricHost(const std::string& chip, const Image& availability = {});

  /// The names without a suffix, such as `dram__bytes`.
  std::vector<std::string> base_names() const;
  /// What may follow a base name, such as `.sum.per_second`; nothing for an unknown one.
  std::vector<std::string> suffixes(const std::string& base_name) const;
  MetricInfo describe(const std::string& name) const;

  CUpti_Profiler_Host_Object* get() const { return object_.get(); }

 private:
  std::string chip_;
  std::shared_ptr<CUpti_Profiler_Host_Object> object_;
};

/// Metrics that are collected together. It has a host of its own, as metrics added to one pile
/// up, and a single bad name ruins it.
class MetricSet {
 public:
  MetricSet(const std::string& chip, std::vector<std::string> names,
            const Image& availability = {});

  const std::vector<std::string>& names() const { return names_; }
  const Image& config() const { return config_; }
  /// How many times a kernel must run for all of them.
  size_t passes() const;
  /// One value per name, NaN for those that the image lacks.
  std::vector<double> evaluate(const Image& counter_data, size_t range) const;

 private:
  MetricHost host_;
  std::vector<std::string> names_;
  Image config_;
};

size_t count_ranges(const Image& counter_data);

}  // namespace kernelprof
