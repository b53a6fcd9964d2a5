/* Run steps in order, with threads sharing the tasks of each. */
#include <sched.h>

#include "common.h"

enum { SPINS = 2000, PARTS = 16 };

static void wait_for(const progress *shared, ptrdiff_t done) {
    for (int spins = 0; __atomic_load_n(&shared->done, __ATOMIC_ACQUIRE) < done; spins++)
        if (spins > SPINS) sched_yield();
}

/* Each step has PARTS runs of tasks, which are numbered across all steps. No thread waits for
   another to arrive, only for a part that one has taken. Tasks do not depend on the number of
   threads, so neither do results. */
void vx_run(const step *steps, ptrdiff_t count, progress *shared, char *scratch) {
    ptrdiff_t first = 0, part = __atomic_fetch_add(&shared->taken, 1, __ATOMIC_RELAXED);
    for (const step *s = steps; s < steps + count; s++) {
        const ptrdiff_t parts = lesser(s->tasks, PARTS);
        for (; part < first + parts; part = __atomic_fetch_add(&shared->taken, 1, __ATOMIC_RELAXED)) {
            wait_for(shared, first);
            const ptrdiff_t end = s->tasks * (part - first + 1) / parts;
            for (ptrdiff_t task = s->tasks * (part - first) / parts; task < end; task++)
                s->run(s->job, task, scratch);
            __atomic_fetch_add(&shared->done, 1, __ATOMIC_RELEASE);
        }
        first += parts;
    }
    wait_for(shared, first);
}
