// Cast shadows: cells that show the background's own pattern and colour, only darker.
#pragma once
#include "common.cuh"

// The squared colour error that dimming leaves.
DEVICE float hue_error(const Features& cells, int cell) {
    const float ratio = cells.ratio(cell);
    return square(cells.seen(cell, 1) - ratio * cells.expected(cell, 1)) +
           square(cells.seen(cell, 2) - ratio * cells.expected(cell, 2));
}

DEVICE bool is_dim(const Features& cells, int cell, float floor, const float* tuning) {
    const float ratio = cells.ratio(cell);
    return ratio > tuned(shadow_darkest) && ratio < tuned(shadow_lightest) &&
           hue_error(cells, cell) < tuned(shadow_hue) * square(floor * tuned(chroma_floor));
}

DEVICE int shadow_votes(const Features& cells, const byte* marks, const Grid& grid, int y, int x, const float* tuning) {
    const int cell = y * grid.pitch + x;
    const float ratio = cells.ratio(cell), tolerance = tuned(shadow_tolerance) * fminf(ratio, 1 - ratio);
    const float colour = square(cells.expected(cell, 1)) + square(cells.expected(cell, 2));
    int votes = 0;
    if (colour > square(tuned(shadow_colour))) votes = hue_error(cells, cell) < square(tolerance) * colour ? 1 : -1;
    UNROLL for (int down = 0; down < 2; ++down) {
        const int other = grid.nearest(y + down, x + 1 - down);
        if (!(marks[other] & DIM)) continue;
        float edge = cells.expected(other) - cells.expected(cell);
        float error = fabsf(cells.seen(other) - cells.seen(cell) - ratio * edge);
        if (error < tolerance * fabsf(edge)) votes += fabsf(edge) > tuned(shadow_edge);
        else votes -= error > tuned(shadow_edge) / 2;
    }
    return votes;
}

DEVICE bool is_shadow(const signed char* votes, const Grid& grid, int y, int x, const float* tuning) {
    int sum = 0;
    for (int down = -SHADOW_RADIUS; down <= SHADOW_RADIUS; ++down)
        for (int right = -SHADOW_RADIUS; right <= SHADOW_RADIUS; ++right) sum += votes[grid.nearest(y + down, x + right)];
    return sum > tuned(shadow_votes);
}
