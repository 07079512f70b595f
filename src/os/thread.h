/* The supervisor's small threads. None may be running when it forks a rank. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* It takes no signals. False, with errno set, on failure. */
bool jr_thread_start(pthread_t *thread, void *(*run)(void *), void *context);
