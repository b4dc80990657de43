#include "run/settings.h"

#include <fstream>
#include <type_traits>

#include "error.h"

namespace kernelprof {
namespace {

/// Writes values to a file, or reads them back, so that one description serves both directions.
class Archive {
 public:
  Archive(const std::string& path, std::ios::openmode mode)
      : path_(path), file_(path, mode | std::ios::binary), writes_(mode == std::ios::out) {}

  template <class... Values>
  void operator()(Values&... values) {
    (exchange(values), ...);
  }

 private:
  void bytes(void* data, size_t size) {
    if (writes_) {
      file_.write(static_cast<char*>(data), size).flush();
    } else {
      file_.read(static_cast<char*>(data), size);
    }
    if (!file_) throw Error((writes_ ? "cannot write " : "cannot read ") + path_);
  }

  template <class Value, class = std::enable_if_t<std::is_trivially_copyable_v<Value>>>
  void exchange(Value& value) {
    bytes(&value, sizeof value);
  }

  template <class Sequence>
  void exchange_size(Sequence& items) {
    size_t size = items.size();
    exchange(size);
    items.resize(size);
  }

  void exchange(std::string& text) {
    exchange_size(text);
    bytes(text.data(), text.size());
  }

  template <class Item>
  void exchange(std::vector<Item>& items) {
    exchange_size(items);
    for (Item& item : items) exchange(item);
  }

  template <class Value>
  void exchange(std::map<std::string, Value>& map) {
    std::vector<std::pair<std::string, Value>> entries(map.begin(), map.end());
    exchange_size(entries);
    for (auto& [key, value] : entries) (*this)(key, value);
    map = {entries.begin(), entries.end()};
  }

  void exchange(Condition& condition) { (*this)(condition.metrics, condition.low, condition.high); }
  void exchange(FollowUp& follow_up) { (*this)(follow_up.metrics, follow_up.conditions); }

  const std::string path_;
  std::fstream file_;
  const bool writes_;
};

void exchange(Archive archive, RunSettings& all) {
  CounterOptions& counters = all.counters;
  archive(all.toolkit, all.cupti_path, all.callers, all.begin_ns, all.end_ns, counters.metrics,
          counters.follow_ups, counters.kernels, counters.skip, counters.limit,
          counters.sampled_launches);
}

}  // namespace

void RunSettings::save(const std::string& path) { exchange({path, std::ios::out}, *this); }

RunSettings RunSettings::load(const std::string& path) {
  RunSettings settings;
  exchange({path, std::ios::in}, settings);
  return settings;
}

}  // namespace kernelprof
