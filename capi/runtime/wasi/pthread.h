/* WASI has no threads. With this header none can start, so the caller's thread does all the work.
 */
#pragma once

#include <errno.h>

typedef int NoThreads;
#define pthread_t NoThreads
#define pthread_attr_t NoThreads
#define pthread_cond_t NoThreads
#define pthread_mutex_t NoThreads
#define PTHREAD_MUTEX_INITIALIZER 0

#define pthread_create(thread, attributes, body, argument) ((void)(body), EAGAIN)
#define pthread_self() 0
#define pthread_equal(one, other) 0
#define pthread_atfork(before, parent, child) ((void)(before), (void)(parent), (void)(child))
#define pthread_attr_destroy(attributes) (void)(attributes)
#define pthread_attr_init(attributes) (void)(attributes)
#define pthread_attr_setstacksize(attributes, size) (void)(attributes)
#define pthread_cond_broadcast(condition) (void)(condition)
#define pthread_cond_destroy(condition) (void)(condition)
#define pthread_cond_init(condition, attributes) (void)(condition)
#define pthread_cond_wait(condition, lock) (void)(condition)
#define pthread_detach(thread) (void)(thread)
#define pthread_join(thread, result) (void)(thread)
#define pthread_mutex_destroy(lock) (void)(lock)
#define pthread_mutex_init(lock, attributes) (void)(lock)
#define pthread_mutex_lock(lock) (void)(lock)
#define pthread_mutex_unlock(lock) (void)(lock)
