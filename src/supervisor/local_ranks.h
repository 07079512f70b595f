/* The ranks that this supervisor runs in one attempt: their processes and their output. */
#pragma once

#include <stddef.h>
#include <sys/types.h>
#include <termios.h>

#include "memory/arena.h"
#include "rank/control.h"
#include "supervisor/stream.h"

struct jr_local_rank {
    /* Given by the caller, as are each stream's label, is_shown and is_labelled. */
    int rank;
    bool reads_stdin;
    char name[16]; /* of its process; empty for the usual one */

    struct jr_local_ranks *owner;
    pid_t pid;
    bool is_alive;
    struct termios input_modes; /* at its start, if it reads a terminal */
    struct jr_stream streams[JR_CHANNELS];
};

struct jr_local_ranks {
    int id; /* in events */
    struct jr_control *control;
    struct jr_logs *logs; /* NULL if they keep none */
    double last_output;
    struct jr_local_ranks *next;
    int count;
    struct jr_local_rank ranks[];
};

/* Those that the event loop serves: from `spawn` until `end_output`. */
extern struct jr_local_ranks *jr_running_ranks;

/* An epoll over all their streams; -1 before the first. */
extern int jr_output_fd;

static inline struct jr_local_rank *jr_rank_of_stream(struct jr_stream *stream)
{
    return (struct jr_local_rank *)((char *)(stream - stream->channel) -
                                    offsetof(struct jr_local_rank, streams));
}

/* NULL if memory runs out. */
struct jr_local_ranks *jr_local_ranks_new(int count, struct jr_control *control);

/* Starts every rank. `enter` runs in each with signals blocked, and doesn't return. `log_dir` may
 * be NULL. After a failure, those that started are still running. Signals must be deferred. */
bool jr_local_ranks_spawn(struct jr_local_ranks *local, const struct jr_arena *arena,
                          const char *log_dir, void (*enter)(int rank, void *context),
                          void *context, struct jr_error *err);

/* Passes a new size of jobrun's terminal on to the running ranks that see one. */
void jr_local_ranks_resize(void);

void jr_local_ranks_close_stream(struct jr_stream *stream);

/* Takes what is left in the pipes, and has the logs closed. The control block may go afterwards. */
void jr_local_ranks_end_output(struct jr_local_ranks *local);

void jr_local_ranks_free(struct jr_local_ranks *local);
