/* This header says what the front (liblite.so) and the core (lite_capi._core) know of each
 * other. */
#ifndef LITE_CORE_H_
#define LITE_CORE_H_

#include <stddef.h>

typedef struct {
    const char *name;
    void *function; /* The core sets this. */
} LiteEntry;

typedef struct {
    LiteEntry *entries;
    size_t entry_count;
    int (*fail)(int kind, const char *message); /* `fail` records an error. */
    /* A value of NULL removes the variable. */
    int (*set_variable)(const char *name, const char *value);
    void (*finalized)(void); /* The core gives this to Py_AtExit. */

    /* The core sets the remaining fields. */
    void (*settle)(void);   /* `settle` waits for the runs in the background. */
    int (*in_python)(void); /* `in_python` says whether Python code is on this thread's stack. */
    void (*before_fork)(void);
    void (*after_fork_in_parent)(void);
    void (*after_fork_in_child)(void);
} LiteLink;

/* lite_core_start starts Python as `executable`, unless that is NULL, and fills the link from the
 * packages in `site`. It returns 0, or -1 after calling `fail` with any kind. */
typedef int LiteCoreStart(LiteLink *link, const char *executable, const char *site);

#endif
