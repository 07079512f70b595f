/* Monotonic time in seconds. */
#pragma once

#include <time.h>

static inline double jr_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Clamped to between zero and a day, so that any double is safe: callers loop on their deadline. */
static inline struct timespec jr_timespec(double seconds)
{
    double clamped = seconds > 86400 ? 86400 : seconds > 0 ? seconds : 0;
    time_t whole = (time_t)clamped;
    return (struct timespec){whole, (long)((clamped - (double)whole) * 1e9)};
}

/* Returns early when a signal handler runs. */
static inline void jr_nap(double seconds)
{
    struct timespec span = jr_timespec(seconds);
    nanosleep(&span, NULL);
}
