/* parallel_for shares a kernel's items of work among the host's threads.
 *
 * An item's results must not depend on how the work was cut, or they would depend on the number of
 * threads. */
#pragma once

#include "operator.h"

/* A Task does one item. `scratch` is the worker's own, and holds whatever its last item left
 * there. */
typedef void Task(const void *job, int64_t item, void *scratch);

/* workers_for says how many threads are worth waking for about this many vector instructions. */
int64_t workers_for(const Call *call, int64_t instructions);

Status parallel_for(Call *call, Task *task, const void *job, int64_t items, int64_t workers,
                    int64_t scratch_bytes);
