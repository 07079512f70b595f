/* Sleeping on a word of memory that several processes map. */
#pragma once

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/clock.h"

static inline void jr_futex_wait(_Atomic uint32_t *word, uint32_t expected, double seconds)
{
    struct timespec span = jr_timespec(seconds);
    syscall(SYS_futex, word, FUTEX_WAIT, expected, &span, NULL, 0);
}

static inline void jr_futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, 1, NULL, NULL, 0);
}
