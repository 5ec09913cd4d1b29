// Runs a grid one block at a time, each CUDA thread as a fibre that yields only where it must wait.
// A warp runs as far as it can before the next starts, so code that lacks a barrier goes wrong.
#include "runtime.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

dim3 threadIdx, blockIdx, blockDim, gridDim;

// Saves the callee-saved registers on one stack and restores them from another. Unlike swapcontext
// it makes no system call, and unlike longjmp it keeps the processor's return prediction in step.
extern "C" [[gnu::visibility("hidden")]] void switch_stack(void** from, void** to);
asm(R"(
    .pushsection .text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

namespace cuda_host {
namespace {

constexpr int MAX_THREADS = 1024, WARP = 32;
constexpr int STACK_BYTES = 64 * 1024 + 320;  // uneven, to spread the stacks over the cache's sets
enum Order { FORWARD, REVERSE, SHUFFLED };

using Context = void*;  // a stack pointer

struct Thread {
    Context context;
    dim3 index;
    bool finished;
    // What it waits for. The mask is zero at a block's barrier.
    Site site;
    unsigned mask;
    int source_lane;
    unsigned long long value;
    Exchanged result;
};

Thread threads[MAX_THREADS];
alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
Context host;

// The launch in progress.
const Kernel* kernel;
void** arguments;
Order order;
std::minstd_rand generator;
unsigned poison;
char error[512];

// The block in progress.
int thread_count, current;
int ready[MAX_THREADS], ready_count;  // a stack
int arrived, votes, last_votes;
Site barrier_site;
unsigned waiting_lanes[MAX_THREADS / WARP];

// Run the next ready thread, or go back to the host when there is none.
void yield(Context& from) {
    if (ready_count == 0) return switch_stack(&from, &host);
    current = ready[--ready_count];
    threadIdx = threads[current].index;
    switch_stack(&from, &threads[current].context);
}

void thread_main() {
    for (;;) {  // the fibre is reused by later blocks
        kernel->call(arguments);
        threads[current].finished = true;
        yield(threads[current].context);
    }
}

dim3 unravel(unsigned index, dim3 size) {
    return {index % size.x, index / size.x % size.y, index / size.x / size.y};
}

// Lay out the stack as switch_stack leaves it: six registers under a return address.
void create_thread(int number) {
    void** top = reinterpret_cast<void**>(stacks[number] + STACK_BYTES);
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(thread_main);
    threads[number].context = top - 8;
    threads[number].index = unravel(number, blockDim);
}

void report(const char* what, Site site) {
    snprintf(error, sizeof error, "%s:%d: %s, in thread (%u, %u, %u) of block (%u, %u, %u)",
             site.file, site.line, what, threadIdx.x, threadIdx.y, threadIdx.z, blockIdx.x,
             blockIdx.y, blockIdx.z);
}

// Abandon the launch, from one of its threads.
void fail(const char* what, Site site) {
    report(what, site);
    switch_stack(&threads[current].context, &host);
}

// Turn ascending numbers into a stack that pops in the launch's order.
void arrange(int* first, int* last) {
    if (order == FORWARD) std::reverse(first, last);
    if (order == SHUFFLED) std::shuffle(first, last, generator);
}

void release_block() {
    std::iota(ready, ready + thread_count, 0);
    arrange(ready, ready + thread_count);
    ready_count = thread_count;
    last_votes = votes;
    arrived = votes = 0;
}

void release_lanes(int warp, unsigned mask, Site site) {
    Thread* lanes = threads + warp * WARP;
    unsigned ballot = 0;
    for (unsigned rest = mask; rest; rest &= rest - 1) {
        int lane = __builtin_ctz(rest);
        if (lanes[lane].mask != mask) return;  // it has another meeting first
        ballot |= unsigned(lanes[lane].value != 0) << lane;
    }
    int* first = ready + ready_count;
    for (unsigned rest = mask; rest; rest &= rest - 1) {
        int lane = __builtin_ctz(rest), source = lanes[lane].source_lane;
        if (lanes[lane].site.line != site.line) fail("lanes meet at different warp operations", site);
        lanes[lane].result = {mask >> source & 1 ? lanes[source].value : poison * 0x100000001ull, ballot};
        ready[ready_count++] = warp * WARP + lane;
    }
    arrange(first, ready + ready_count);
    waiting_lanes[warp] &= ~mask;
}

void report_if_stuck() {
    for (bool in_warp : {true, false})  // a stuck warp also holds up the barrier
        for (Thread* thread = threads; thread < threads + thread_count; ++thread) {
            if (thread->finished || (thread->mask != 0) != in_warp) continue;
            threadIdx = thread->index;
            return report(in_warp ? "not all lanes in the mask reach this warp operation"
                                  : "not all threads reach this __syncthreads", thread->site);
        }
}

void run_block() {
    for (int i = 0; i < thread_count; ++i) threads[i].finished = false;
    std::fill_n(waiting_lanes, MAX_THREADS / WARP, 0);
    release_block();
    yield(host);
    if (!*error) report_if_stuck();
}

}  // namespace

int lane() { return current % WARP; }

int meet_block(bool vote, Site site) {
    Thread& thread = threads[current];
    if (arrived && site.line != barrier_site.line) fail("threads wait at different __syncthreads", site);
    thread.site = barrier_site = site;
    thread.mask = 0;
    votes += vote;
    if (++arrived == thread_count) release_block();
    yield(thread.context);
    return last_votes;
}

Exchanged meet_warp(unsigned mask, unsigned long long value, int source_lane, Site site) {
    Thread& thread = threads[current];
    if (!(mask >> lane() & 1)) fail("the mask of a warp operation leaves out its caller", site);
    thread.site = site;
    thread.mask = mask;
    thread.value = value;
    thread.source_lane = source_lane;
    unsigned waiting = waiting_lanes[current / WARP] |= 1u << lane();
    if ((waiting & mask) == mask) release_lanes(current / WARP, mask, site);
    yield(thread.context);
    return thread.result;
}

struct SharedArray { char* start; size_t size; };

// Returns what went wrong, or an empty string.
extern "C" const char* run_grid(const Kernel* entry, void** values, const dim3* grid,
                                const dim3* block, const SharedArray* shared, int shared_count,
                                unsigned poison_word, Order run_order, unsigned seed) {
    kernel = entry, arguments = values, gridDim = *grid, blockDim = *block;
    poison = poison_word, order = run_order, *error = 0;
    generator.seed(seed);
    thread_count = block->x * block->y * block->z;
    for (int i = 0; i < thread_count; ++i) create_thread(i);

    std::vector<int> blocks(size_t(grid->x) * grid->y * grid->z);
    std::iota(blocks.begin(), blocks.end(), 0);
    arrange(blocks.data(), blocks.data() + blocks.size());
    for (; !blocks.empty() && !*error; blocks.pop_back()) {
        for (const SharedArray* array = shared; array < shared + shared_count; ++array) {
            size_t i = 0;
            for (; i + 4 <= array->size; i += 4) memcpy(array->start + i, &poison_word, 4);
            for (; i < array->size; ++i) array->start[i] = char(poison_word);
        }
        blockIdx = unravel(blocks.back(), gridDim);
        run_block();
    }
    return error;
}

// UBSan's checks call these in place of its library, so that a fault becomes a Python exception.
#define ON_UNDEFINED(check, what) \
    extern "C" void __ubsan_handle_##check(const Site* site) { fail(what, *site); }
ON_UNDEFINED(type_mismatch_v1, "misaligned access")
ON_UNDEFINED(out_of_bounds, "array index out of bounds")
ON_UNDEFINED(divrem_overflow, "integer division by zero")
ON_UNDEFINED(shift_out_of_bounds, "shift count out of range")
ON_UNDEFINED(float_cast_overflow, "float out of the range of the integer it is cast to")

}  // namespace cuda_host
