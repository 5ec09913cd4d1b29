// Correct kernels, which must give the same results on the shim and on a GPU.
#include "sums.cuh"

// values: blocks × 4·threads. sums: blocks.
extern "C" __global__ void __launch_bounds__((THREADS), 1)
sum_rows(const short4* __restrict__ values, int* sums, unsigned long long* total) {
    short4 four = __ldg(values + blockIdx.x * blockDim.x + threadIdx.x);
    int sum = block_sum(four.x + four.y + four.z + four.w);
    if (threadIdx.x == 0) {
        sums[blockIdx.x] = sum;
        atomicAdd(total, (unsigned long long)sum);
    }
}

// out: grid z × y × x × block z × y × x. Each thread writes its own position.
extern "C" __global__ void number_threads(int* out) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int i = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    out[i] = i;
}

// out: 64 threads × 8.
extern "C" __global__ void exchange(int* out) {
    int i = threadIdx.x;
    out += 8 * i;
    out[0] = __shfl_sync(ALL_LANES, i, 11, 8);
    out[1] = __shfl_up_sync(ALL_LANES, i, 3, 16);
    out[2] = __shfl_down_sync(ALL_LANES, float(i), 5);
    out[3] = __ballot_sync(ALL_LANES, i % 32 < i / 32 + 2);
    out[4] = 2 * __any_sync(ALL_LANES, i < 40) + __all_sync(ALL_LANES, i < 40);
    if (i % 2)
        out[5] = __shfl_xor_sync(0xaaaaaaaau, i, 2);
    else
        out[5] = __shfl_xor_sync(0x55555555u, i, 4);
    __syncwarp();
    out[6] = __syncthreads_count(i % 3 == 0);
    out[7] = 2 * __syncthreads_or(i == 63) + __syncthreads_and(i < 63);
}

extern "C" __global__ void round_floats(const float* values, int* out) {
    out[threadIdx.x] = __float2int_rn(values[threadIdx.x]);
}

extern "C" __global__ void scale_and_add(float* values, const float* addend, float factor, int count) {
    if (threadIdx.x < count) values[threadIdx.x] = values[threadIdx.x] * factor + *addend;
}
