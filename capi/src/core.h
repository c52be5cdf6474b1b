/* What the front (liblite.so) and the core (lite_capi._core) know of each other. */
#ifndef LITE_CORE_H_
#define LITE_CORE_H_

#include <stddef.h>

typedef struct {
    const char *name;
    void *function; /* set by the core */
} LiteEntry;

typedef struct {
    LiteEntry *entries;
    size_t entry_count;
    int (*fail)(int kind, const char *message);               /* records an error */
    int (*set_variable)(const char *name, const char *value); /* NULL removes it */
    void (*finalized)(void);                                  /* for Py_AtExit */

    /* Set by the core. */
    void (*settle)(void);   /* waits for the passes that run in the background */
    int (*in_python)(void); /* whether Python code is on this thread's stack */
    void (*before_fork)(void);
    void (*after_fork_in_parent)(void);
    void (*after_fork_in_child)(void);
} LiteLink;

/* Starts Python as `executable`, unless that is NULL, and fills the link from the packages in
 * `site`. Returns 0, or -1 after calling `fail` with any kind. */
typedef int LiteCoreStart(LiteLink *link, const char *executable, const char *site);

#endif
