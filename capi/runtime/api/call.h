/* Every function of the C API starts with some of these macros. They name the call for its
 * messages, refuse NULL, and turn handles into objects that last until the function returns. */
#pragma once

#include "failure.h"

typedef enum { NETWORK_HANDLE = 1, TENSOR_HANDLE = 2 } HandleKind;

/* An object that can have a handle starts with this. */
typedef struct Shared {
    _Atomic int references;
    void (*destroy)(struct Shared *);
} Shared;

static inline void *retain(void *object) {
    ((Shared *)object)->references++;
    return object;
}

static inline void release(void *object) {
    if (object && !--((Shared *)object)->references) ((Shared *)object)->destroy(object);
}

/* issue_handle retains the object. It gives NULL after recording an error. */
void *issue_handle(HandleKind kind, void *object);
void revoke_handle(void *handle);

/* was_revoked tells whether the handle once stood for an object of this kind. */
bool was_revoked(HandleKind kind, void *handle);

/* object_of retains the handle's object. It gives NULL after recording an error. */
void *object_of(HandleKind kind, void *handle);

static inline void release_at(void *variable) { release(*(void **)variable); }

/* A variable that is HELD is released when its block ends. */
#define HELD __attribute__((cleanup(release_at)))

#define BEGIN begin_call(__func__)
#define NEEDS(pointer) \
    if (BEGIN, !(pointer)) return invalid(#pointer " is NULL")
#define HOLD(type, name, found)       \
    HELD type *name = (BEGIN, found); \
    if (!name) return -1
#define MUST(step) \
    if (step) return -1
