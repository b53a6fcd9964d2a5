/* Run steps in order, with threads sharing the tasks of each. */
#include <sched.h>

#include "common.h"

enum { SPINS = 2000, PARTS = 32 };

static void wait_for(const progress *shared, ptrdiff_t parts) {
    for (int spins = 0; __atomic_load_n(&shared->done, __ATOMIC_ACQUIRE) < parts; spins++)
        if (spins > SPINS) sched_yield();
}

static int take(progress *shared, uint32_t part) {
    return !(__atomic_fetch_or(&shared->taken, part, __ATOMIC_RELAXED) & part);
}

/* A thread starts at its own place in every step, so it mostly reads what its own cache holds.
   It never waits for another to arrive, only for a part that one has taken. Tasks do not depend
   on the number of threads, so neither do results. */
void vx_run(const step *steps, ptrdiff_t count, progress *shared, int thread, int threads, char *scratch) {
    for (const step *s = steps; s < steps + count; s++, shared++) {
        const ptrdiff_t parts = lesser(s->tasks, threads > 1 ? PARTS : 1);
        uint32_t done = 0;
        for (ptrdiff_t i = 0, part = parts * thread / threads; i < parts; i++, part = (part + 1) % parts) {
            if (!take(shared, 1u << part)) continue;
            for (ptrdiff_t task = s->tasks * part / parts; task < s->tasks * (part + 1) / parts; task++)
                s->run(s->job, task, scratch);
            done++;
        }
        __atomic_fetch_add(&shared->done, done, __ATOMIC_RELEASE);
        wait_for(shared, parts);
    }
}
