/* This file issues the numbers that a program holds in place of objects. A handle tells its kind
 * and is never reused, so a wrong one shows. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "call.h"

/* With 64 bits, a handle lies above every address, and is aligned like one. */
enum { KIND_SHIFT = sizeof(void *) == 8 ? 48 : 30, STEP = sizeof(void *) == 8 ? 16 : 1 };

typedef struct {
    uintptr_t handle;
    void *object;
} Entry;

typedef struct {
    const char *name;
    Entry *entries; /* They are in the order of their handles. */
    size_t count, room;
    uintptr_t issued;
} Table;

static Table tables[] = {
    [NETWORK_HANDLE] = {.name = "network"}, [TENSOR_HANDLE] = {.name = "tensor"}};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_tables(void) { pthread_mutex_lock(&lock); }
static void unlock_tables(void) { pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock_tables, unlock_tables, unlock_tables);
}

static Entry *entry_of(const Table *table, void *handle) {
    for (size_t low = 0, high = table->count; low < high;) {
        Entry *middle = table->entries + (low + high) / 2;
        if (middle->handle == (uintptr_t)handle) return middle;
        if (middle->handle < (uintptr_t)handle) low = middle - table->entries + 1;
        else high = middle - table->entries;
    }
    return NULL;
}

void *issue_handle(HandleKind kind, void *object) {
    Table *table = tables + kind;
    uintptr_t handle = 0;
    lock_tables();
    if (table->count == table->room) {
        Entry *larger = realloc(table->entries, (2 * table->room + 16) * sizeof *larger);
        if (larger) table->entries = larger, table->room = 2 * table->room + 16;
    }
    if (table->count < table->room && !(table->issued * STEP >> KIND_SHIFT)) {
        handle = ((uintptr_t)kind << KIND_SHIFT) + table->issued++ * STEP;
        table->entries[table->count++] = (Entry){handle, retain(object)};
    }
    unlock_tables();
    if (!handle) no_memory();
    return (void *)handle;
}

void revoke_handle(void *handle) {
    if (!handle) return;
    Table *table = tables + ((uintptr_t)handle >> KIND_SHIFT);
    lock_tables();
    Entry *entry = entry_of(table, handle);
    void *object = entry ? entry->object : NULL;
    if (entry) memmove(entry, entry + 1, (table->entries + --table->count - entry) * sizeof *entry);
    unlock_tables();
    release(object);
}

bool was_revoked(HandleKind kind, void *handle) {
    const uintptr_t number = (uintptr_t)handle - ((uintptr_t)kind << KIND_SHIFT);
    lock_tables();
    const bool was_issued = number % STEP == 0 && number / STEP < tables[kind].issued;
    const bool is_gone = was_issued && !entry_of(tables + kind, handle);
    unlock_tables();
    return is_gone;
}

void *object_of(HandleKind kind, void *handle) {
    lock_tables();
    const Entry *entry = entry_of(tables + kind, handle);
    void *object = entry ? retain(entry->object) : NULL;
    unlock_tables();
    if (object) return object;
    const char *name = tables[kind].name;
    const HandleKind other = NETWORK_HANDLE + TENSOR_HANDLE - kind;
    if (!handle) invalid("the %s is NULL", name);
    else if (was_revoked(kind, handle)) invalid("the %s has been destroyed", name);
    else if ((uintptr_t)handle >> KIND_SHIFT != other)
        invalid("%p is not the handle of a %s", handle, name);
    else
        invalid("%p is not the handle of a %s, but that of a %s", handle, name, tables[other].name);
    return NULL;
}
