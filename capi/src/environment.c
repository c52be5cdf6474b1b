/* set_variable sets an environment variable while other threads may be in getenv. setenv would free
 * the array that they are reading, so this makes a new array and leaves the old one intact. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "front.h"

typedef struct Environment {
    struct Environment *earlier; /* The arrays are chained, so that a leak checker sees them all. */
    char *variables[];
} Environment;

static Environment *latest;

/* The callers are Python's threads, which cffi lets in side by side. */
int set_variable(const char *name, const char *value) {
    size_t length = strlen(name);
    char *added = NULL;
    if (value && asprintf(&added, "%s=%s", name, value) < 0) return -1;
    char **present = __atomic_load_n(&environ, __ATOMIC_ACQUIRE);
    Environment *next = NULL;
    do {
        size_t count = 0, kept = 0;
        while (present && present[count]) count++;
        free(next);
        if (!(next = calloc(1, sizeof *next + (count + 2) * sizeof(char *)))) {
            free(added);
            return -1;
        }
        for (size_t i = 0; i < count && present[i]; i++)
            if (strncmp(present[i], name, length) || present[i][length] != '=')
                next->variables[kept++] = present[i];
        next->variables[kept] = added;
    } while (!__atomic_compare_exchange_n(&environ, &present, next->variables, false,
                                          __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE));
    next->earlier = __atomic_exchange_n(&latest, next, __ATOMIC_ACQ_REL);
    return 0;
}
