/* The ranks that this supervisor runs: their processes and their output. One group at a time. */
#pragma once

#include <sys/types.h>

#include "rank/control.h"
#include "supervisor/stream.h"

struct jr_member {
    /* Given by the caller, as are each stream's label, is_shown and is_labelled. */
    int rank;
    bool reads_stdin;

    pid_t pid;
    bool is_alive;
    struct jr_log log;
    struct jr_stream streams[JR_CHANNELS];
};

struct jr_group {
    struct jr_control *control; /* NULL between attempts */
    struct jr_member *members;
    int size;
    int output_fd; /* an epoll over the members' streams */
    double last_output;
};

extern struct jr_group jr_group;

/* Starts every member. `enter` runs in each with signals blocked, and doesn't return. `log_dir` may
 * be NULL. After a failure, those that started are still running. Signals must be deferred. */
bool jr_group_spawn(const char *log_dir, void (*enter)(int rank, void *context), void *context,
                    struct jr_error *err);

/* Ends every descendant, and completes the logs. False if a process could not be ended. */
bool jr_group_close(void);
