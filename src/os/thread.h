/* The supervisor's small threads. It may fork beside them, so they allocate nothing, and a child
 * must leave their locks alone. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* It stays in place while the thread runs. */
struct jr_thread {
    pthread_t id;
    void *(*run)(void *);
    void *context;
};

/* It takes no signals. False, with errno set, on failure. */
bool jr_thread_start(struct jr_thread *thread, void *(*run)(void *), void *context);
