// Writes a counter data image with NVIDIA's own host libraries and no GPU. It has two ranges, in
// which nothing has been counted. Arguments: chip, metric names...

#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <nvperf_cuda_host.h>
#include <nvperf_host.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CALL(function, Params, ...)                                \
  [&] {                                                            \
    Params params{Params##_STRUCT_SIZE, nullptr, __VA_ARGS__};     \
    if (const int status = function(&params)) {                    \
      std::fprintf(stderr, #function " failed with %d\n", status); \
      std::exit(1);                                                \
    }                                                              \
    return params;                                                 \
  }()
#define NVPW(function, ...) CALL(NVPW_##function, NVPW_##function##_Params, __VA_ARGS__)

int main(int count, char** arguments) {
  CALL(cuptiProfilerHostGetSupportedChips,
       CUpti_Profiler_Host_GetSupportedChips_Params);  // loads nvperf
  NVPW(InitializeHost);
  auto* builder = NVPW(CUDA_CounterDataBuilder_Create, arguments[1]).pCounterDataBuilder;
  std::vector<uint8_t> scratch(
      NVPW(CUDA_MetricsEvaluator_CalculateScratchBufferSize, arguments[1]).scratchBufferSize);
  auto* evaluator =
      NVPW(CUDA_MetricsEvaluator_Initialize, scratch.data(), scratch.size(), arguments[1])
          .pMetricsEvaluator;
  for (int i = 2; i < count; ++i) {
    NVPW_MetricEvalRequest metric{};
    const size_t size = NVPW_MetricEvalRequest_STRUCT_SIZE;
    NVPW(MetricsEvaluator_ConvertMetricNameToMetricEvalRequest, evaluator, arguments[i], &metric,
         size);
    std::vector<const char*> counters(64);
    counters.resize(NVPW(MetricsEvaluator_GetMetricRawDependencies, evaluator, &metric, 1, size,
                         sizeof metric, counters.data(), counters.size())
                        .numRawDependencies);
    for (const char* counter : counters) {
      const NVPA_RawMetricRequest request{NVPA_RAW_METRIC_REQUEST_STRUCT_SIZE, nullptr, counter,
                                          true, false};
      NVPW(CounterDataBuilder_AddMetrics, builder, &request, 1);
    }
  }
  std::vector<uint8_t> prefix(NVPW(CounterDataBuilder_GetCounterDataPrefix, builder).bytesCopied);
  NVPW(CounterDataBuilder_GetCounterDataPrefix, builder, prefix.size(), prefix.data());

  const size_t options_size = CUpti_Profiler_CounterDataImageOptions_STRUCT_SIZE;
  const CUpti_Profiler_CounterDataImageOptions options{
      options_size, nullptr, prefix.data(), prefix.size(), 2, 2, 16};
  std::vector<uint8_t> image(CALL(cuptiProfilerCounterDataImageCalculateSize,
                                  CUpti_Profiler_CounterDataImage_CalculateSize_Params,
                                  options_size, &options)
                                 .counterDataImageSize);
  CALL(cuptiProfilerCounterDataImageInitialize, CUpti_Profiler_CounterDataImage_Initialize_Params,
       options_size, &options, image.size(), image.data());

  auto* combiner = NVPW(CounterDataCombiner_Create, image.data()).pCounterDataCombiner;
  for (const char* name : {"first", "second"})
    NVPW(CounterDataCombiner_CreateRange, combiner, 1, &name);
  std::fwrite(image.data(), 1, image.size(), stdout);
}
