// Linear prediction of one coefficient. `history` and `moments` point at its column.
#pragma once
#include "common.cuh"

// The forecast, and in `error` its RMS error.
DEVICE float predict(const float* history, const float* moments, float spread, const float* tuning, float& error) {
    float scale = (moments[0] + moments[2 * RANK]) * 0.5f + 1e-3f, ridge = tuned(ridge), pole = tuned(damping);
    float last2 = moments[0] / scale + ridge, before2 = moments[2 * RANK] / scale + ridge;
    float cross = moments[RANK] / scale, now2 = moments[5 * RANK] / scale;
    float last_now = moments[3 * RANK] / scale, before_now = moments[4 * RANK] / scale;
    float inverse = tuned(prediction) / fmaxf(last2 * before2 - cross * cross, ridge * ridge);
    float second = clip((last2 * before_now - cross * last_now) * inverse, pole * pole);
    float first = clip((before2 * last_now - cross * before_now) * inverse, pole - second / pole);
    error = sqrtf(fmaxf(now2 - first * last_now - second * before_now, 0) * scale);
    return clip(first * history[0] + second * history[RANK], tuned(spread_limit) * spread);
}

DEVICE void observe(float* history, float* moments, float now, float rate) {
    float last = history[0], before = history[RANK];
    float products[6] = {last * last, last * before, before * before, last * now, before * now, now * now};
    UNROLL for (int i = 0; i < 6; ++i) moments[i * RANK] += rate * (products[i] - moments[i * RANK]);
    history[0] = now, history[RANK] = last;
}
