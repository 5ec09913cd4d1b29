// A block's samples in the registers of BLOCK_THREADS threads. Each holds two quads side by side:
// element i of its array lies in plane i / 2 and quad 2·thread + i % 2.
#pragma once
#include "common.cuh"

constexpr int OWN_LUMA = 8, OWN_SAMPLES = 12;
static_assert(2 * BLOCK_THREADS == QUADS, "two quads a thread");

template <int N> DEVICE void load(float (&own)[N], const float* block) {
    UNROLL for (int i = 0; i < N; i += 2) {
        float2 pair = reinterpret_cast<const float2*>(block)[i / 2 * BLOCK_THREADS + threadIdx.x];
        own[i] = pair.x, own[i + 1] = pair.y;
    }
}

template <int N> DEVICE void load(float (&own)[N], const short* block, float scale) {
    UNROLL for (int i = 0; i < N; i += 2) {
        short2 pair = reinterpret_cast<const short2*>(block)[i / 2 * BLOCK_THREADS + threadIdx.x];
        own[i] = pair.x * scale, own[i + 1] = pair.y * scale;
    }
}

template <int N> DEVICE void store(float* block, const float (&own)[N]) {
    UNROLL for (int i = 0; i < N; i += 2)
        reinterpret_cast<float2*>(block)[i / 2 * BLOCK_THREADS + threadIdx.x] = make_float2(own[i], own[i + 1]);
}

template <int N> DEVICE void store(short* block, const float (&own)[N], float unit) {
    UNROLL for (int i = 0; i < N; i += 2)
        reinterpret_cast<short2*>(block)[i / 2 * BLOCK_THREADS + threadIdx.x] =
            make_short2(to_fixed(own[i] * unit), to_fixed(own[i + 1] * unit));
}

// The first RANK rows become the basis. Empty components are not read.
template <int N> DEVICE void load_basis(float (&rows)[N][OWN_LUMA], const short* basis, const float* spread) {
    UNROLL for (int k = 0; k < RANK; ++k) {
        UNROLL for (int i = 0; i < OWN_LUMA; ++i) rows[k][i] = 0;
        if (spread[k] > 0) load(rows[k], basis + k * LUMA, 1.f / BASIS_UNIT);
    }
}

template <int A, int B> DEVICE float luma_dot(const float (&a)[A], const float (&b)[B]) {
    float sum = 0;
    UNROLL for (int i = 0; i < OWN_LUMA; ++i) sum += a[i] * b[i];
    return sum;
}

template <int N> DEVICE float quad_mean(const float (&own)[N], int quad) {
    return (own[quad] + own[quad + 2] + own[quad + 4] + own[quad + 6]) * 0.25f;
}
