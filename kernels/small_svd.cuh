// The SVD of Σ′ from a Gram matrix, by BLOCK_THREADS threads in shared memory.
// Σ′ is the Cholesky factor, which is what Gram-Schmidt would give. Unused rows are 0.
#pragma once
#include "common.cuh"

constexpr int SIZE = MAX_RANK + BATCH;
static_assert(SIZE * SIZE / 2 == BLOCK_THREADS, "one thread for each column of each pair of rows");
typedef float Square[SIZE][SIZE];

// factorᵀ·factor = gram. A row that depends on the earlier ones gives a row of 0.
DEVICE void cholesky(const Square& gram, Square& factor, float tolerance) {
    if (threadIdx.x < 32) {
        const int column = threadIdx.x % SIZE;
        for (int row = 0; row < SIZE; ++row) {
            float rest = gram[row][column];
            for (int earlier = 0; earlier < row; ++earlier) rest -= factor[earlier][row] * factor[earlier][column];
            float pivot = __shfl_sync(WARP, rest, row);
            if (threadIdx.x < SIZE) factor[row][column] = pivot > tolerance * gram[row][row] ? rest * rsqrtf(pivot) : 0;
            __syncwarp();
        }
    }
    __syncthreads();
}

// One-sided Jacobi: rotates eight pairs of rows at a time until all rows are orthogonal.
DEVICE void jacobi(Square& rows, float tolerance) {
    const int pair = threadIdx.x / SIZE, column = threadIdx.x % SIZE;
    for (int sweep = 0; sweep < JACOBI_SWEEPS; ++sweep) {
        bool rotated = false;
        for (int round = 0; round < SIZE - 1; ++round) {
            float& low = rows[(round + pair) % (SIZE - 1)][column];
            float& high = rows[pair ? (round + SIZE - 1 - pair) % (SIZE - 1) : SIZE - 1][column];
            const float a = low, b = high;
            float low2 = lane_sum<SIZE>(a * a), high2 = lane_sum<SIZE>(b * b), overlap = lane_sum<SIZE>(a * b);
            if (overlap * overlap > tolerance * (low2 + 1) * (high2 + 1)) {
                float ratio = (high2 - low2) / (2 * overlap);
                float tangent = copysignf(1, ratio) / (fabsf(ratio) + sqrtf(1 + ratio * ratio));
                float cosine = rsqrtf(1 + tangent * tangent);
                low = (a - tangent * b) * cosine, high = (b + tangent * a) * cosine;
                rotated = true;
            }
            __syncthreads();
        }
        if (!__syncthreads_or(rotated)) break;
    }
}

// Row k of `mixes` turns the rows behind `gram` into the k-th component, of energy σ² = energies[k].
DEVICE void principal_mixes(const Square& gram, Square& mixes, float (&energies)[SIZE], const float* tuning) {
    __shared__ Square factor;
    __shared__ float unsorted[SIZE];
    cholesky(gram, factor, tuned(pivot_tolerance));
    jacobi(factor, tuned(jacobi_tolerance));  // each row is now σ·v
    const int column = threadIdx.x % SIZE;
    for (int row = threadIdx.x / SIZE; row < SIZE; row += SIZE / 2) {
        float energy = lane_sum<SIZE>(square(factor[row][column]));
        if (column == 0) unsorted[row] = energy;
    }
    __syncthreads();
    for (int row = threadIdx.x / SIZE; row < SIZE; row += SIZE / 2) {
        const float energy = unsorted[row];
        int place = 0;
        for (int other = 0; other < SIZE; ++other)
            place += unsorted[other] > energy || (unsorted[other] == energy && other < row);
        mixes[place][column] = factor[row][column] / fmaxf(energy, 1e-6f);
        if (column == 0) energies[place] = energy;
    }
    __syncthreads();
}
