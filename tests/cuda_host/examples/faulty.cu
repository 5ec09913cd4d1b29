// Each kernel has a fault for the shim or the compiler's report to find. All take (out, n).
#include "sums.cuh"

#define KERNEL(name) extern "C" __global__ void name(int* out, int n)

KERNEL(leaves_before_barrier) {
    if (threadIdx.x == n) return;
    __syncthreads();
}

KERNEL(splits_barrier) {
    if (threadIdx.x < n)
        __syncthreads();
    else
        __syncthreads();
}

KERNEL(skips_shuffle) {
    if (threadIdx.x != n) out[0] = __shfl_sync(ALL_LANES, n, 0);
    __syncthreads();
}

KERNEL(splits_shuffle) {
    if (threadIdx.x < n)
        out[0] = __shfl_sync(ALL_LANES, n, 0);
    else
        out[1] = __ballot_sync(ALL_LANES, n);
}

KERNEL(masks_itself_out) { out[0] = __ballot_sync(0xffff, n); }
KERNEL(loads_misaligned) { out[0] = reinterpret_cast<const uint4*>(out + n)->y; }
KERNEL(stores_misaligned) { *reinterpret_cast<int2*>(out + n) = make_int2(1, 2); }
KERNEL(divides_by_zero) { out[0] = n / int(threadIdx.x); }
KERNEL(shifts_too_far) { out[0] = 1u << threadIdx.x; }
KERNEL(casts_too_large) { out[0] = int(1e10f * n); }
KERNEL(overruns_global) { out[threadIdx.x + n] = 1; }

KERNEL(overruns_shared) {
    __shared__ int tile[64];
    tile[threadIdx.x + n] = 1;
}

template <int SIZE> __device__ int* scratch() {
    __shared__ int tile[SIZE];
    return tile;
}

KERNEL(overruns_shared_pointer) { scratch<64>()[threadIdx.x + n] = 1; }

KERNEL(reads_fresh_shared) {
    __shared__ int word;
    out[2 * blockIdx.x] = word;
    out[2 * blockIdx.x + 1] = *scratch<1>();
    word = *scratch<1>() = 0;
}

KERNEL(lacks_barrier) {
    __shared__ int word;
    if (threadIdx.x == 0) word = n;
    out[threadIdx.x] = word;
}

KERNEL(races_between_blocks) { out[atomicAdd(out + n, 1)] = blockIdx.x; }

KERNEL(indexes_local_array) {
    int table[100];
    for (int i = 0; i < 100; ++i) table[out[i]] = i;
    out[0] = table[n];
}

extern "C" __global__ void __launch_bounds__(1024, 1) spills(volatile int* out, int n) {
    int held[100];
#pragma unroll
    for (int i = 0; i < 100; ++i) held[i] = out[i];
#pragma unroll
    for (int i = 0; i < 100; ++i) out[i + n] = held[99 - i];
}

__global__ void has_mangled_name(int* out, int n) {}
