// The stand-in runs none of these, but mimics them by name: see tests/standin/machine.h.

__device__ long long nanoseconds() {
  long long time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__device__ void wait_for(long long ns) {
  const long long start = nanoseconds();
  while (nanoseconds() - start < ns) {
  }
}

extern "C" __global__ void spin(long long ns) { wait_for(ns); }
extern "C" __global__ void spin_other(long long ns) { wait_for(ns); }
extern "C" __global__ void nccl_spin(long long ns) { wait_for(ns); }

// Named as Taichi names the tasks of its kernels `fill` and `fill_more`.
extern "C" __global__ void spin_fill_c76_0_kernel_0_serial(long long ns) { wait_for(ns); }
extern "C" __global__ void spin_fill_c76_0_kernel_1_range_for(long long ns) { wait_for(ns); }
extern "C" __global__ void spin_fill_more_c78_0_kernel_0_range_for(long long ns) { wait_for(ns); }

namespace demo {
template <class T>
__global__ void spin_template(long long ns) {
  wait_for(ns);
}
template __global__ void spin_template<float>(long long);
template __global__ void spin_template<double>(long long);
}  // namespace demo

extern "C" __global__ void nothing() {}
extern "C" __global__ void fault(int* nowhere) { *nowhere = 1; }

extern "C" __global__ void tile(float* out) {
  __shared__ float values[1024];
  values[threadIdx.x] = threadIdx.y;
  __syncthreads();
  if (out) *out = values[1023 - threadIdx.x];
}

extern "C" __global__ void fp64_chain(double* out) {
  double a = threadIdx.x, b = a + 1, c = a + 2, d = a + 3;
#pragma unroll 64
  for (int i = 0; i < 4096; ++i) {
    a = a * a + 0.25, b = b * b + 0.25, c = c * c + 0.25, d = d * d + 0.25;
  }
  if (out) *out = a + b + c + d;
}

extern "C" __global__ void increment(float* values) {
  values[size_t{blockIdx.x} * blockDim.x + threadIdx.x] += 1;
}

extern "C" __global__ void strided(float* values) {
  const size_t thread = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const float loaded = values[thread * 32];
  values[thread * 32] = loaded + 1;
}
