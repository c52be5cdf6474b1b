/* This file implements system.h for POSIX, Windows and WASI. */
#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#if defined(_WIN32)
#include <windows.h>

enum { OPEN_FLAGS = O_RDONLY | O_BINARY | O_NOINHERIT };

static void *map(int file, size_t size) {
    HANDLE mapping = CreateFileMappingA((HANDLE)_get_osfhandle(file), 0, PAGE_READONLY, 0, 0, 0);
    if (!mapping) return NULL;
    void *data = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size);
    CloseHandle(mapping);
    return data;
}

static void unmap(void *data, size_t size) { UnmapViewOfFile(data); }

int64_t usable_processors(void) { return pthread_num_processors_np(); }
#elif defined(__wasi__)
enum { OPEN_FLAGS = O_RDONLY };

static void *map(int file, size_t size) { return NULL; }
static void unmap(void *data, size_t size) {}

int64_t usable_processors(void) { return 1; }
#else
#include <sys/mman.h>

enum { OPEN_FLAGS = O_RDONLY | O_CLOEXEC };

static void *map(int file, size_t size) {
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    return data == MAP_FAILED ? NULL : data;
}

static void unmap(void *data, size_t size) { munmap(data, size); }

int64_t usable_processors(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed)) return CPU_COUNT(&allowed);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}
#endif

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20, STACK_BYTES = 1 << 20 };

bool allocate_bytes(uint64_t size, Bytes *bytes) {
    size_t alignment = CACHE_LINE;
#ifdef MADV_HUGEPAGE
    if (size >= HUGE_PAGE) alignment = HUGE_PAGE; /* Huge pages spare a first run most faults. */
#endif
    uint8_t *made = size < PTRDIFF_MAX - alignment ? calloc(size + alignment, 1) : NULL;
    if (!made) return false;
    *bytes = (Bytes){made + -(uintptr_t)made % alignment, size, made};
#ifdef MADV_HUGEPAGE
    if (size >= HUGE_PAGE) madvise(bytes->data, size - size % HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return true;
}

void release_bytes(Bytes *bytes) {
    if (bytes->allocation) free(bytes->allocation);
    else if (bytes->data) unmap(bytes->data, bytes->size);
    *bytes = (Bytes){0};
}

/* read_to_end reads a file that cannot be mapped, such as a pipe. */
static int read_to_end(int file, uint64_t expected, Bytes *bytes) {
    if (!allocate_bytes(expected + 4096, bytes)) return ENOMEM;
    for (size_t size = 0;;) {
        if (size == bytes->size) {
            Bytes larger;
            if (!allocate_bytes(2 * (uint64_t)size, &larger)) return ENOMEM;
            memcpy(larger.data, bytes->data, size);
            release_bytes(bytes);
            *bytes = larger;
        }
        const size_t room = bytes->size - size;
        const ssize_t count = read(file, bytes->data + size, room < 1 << 30 ? room : 1 << 30);
        if (count < 0 && errno != EINTR) return errno;
        if (count > 0) size += count;
        if (!count) return bytes->size = size, 0;
    }
}

int read_file(const char *path, Bytes *bytes) {
    *bytes = (Bytes){0};
    const int file = open(path, OPEN_FLAGS);
    if (file < 0) return errno;
    struct stat facts;
    int error = fstat(file, &facts) ? errno : S_ISCHR(facts.st_mode) ? ENODEV : 0;
    if (!error && (uint64_t)facts.st_size > PTRDIFF_MAX) error = EFBIG;
    if (!error && facts.st_size) *bytes = (Bytes){map(file, facts.st_size), facts.st_size, NULL};
    if (!error && !bytes->data) error = read_to_end(file, facts.st_size, bytes);
    close(file);
    if (error) release_bytes(bytes);
    return error;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

bool start_thread(pthread_t *thread, void *(*body)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    const int error = pthread_create(thread, &attributes, body, argument);
    pthread_attr_destroy(&attributes);
    return !error;
}

bool keep_waiting(int64_t *turns) {
    enum { PAUSES = 1000, YIELDS = 2000 };
    if (++*turns > PAUSES) sched_yield();
#if defined(__x86_64__)
    else __builtin_ia32_pause();
#elif defined(__aarch64__)
    else __asm__ volatile("yield");
#endif
    return *turns < PAUSES + YIELDS;
}

static int forks;

static void count_fork(void) { forks++; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

int fork_count(void) { return forks; }
