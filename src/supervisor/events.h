/* The supervisor's one place to sleep. It forwards the ranks' output meanwhile, and reports what
 * needs a decision. */
#pragma once

#include <stdbool.h>

enum jr_event_kind {
    JR_EVENT_SIGNAL,    /* a user's; SIGKILL stands for the death of the front process */
    JR_EVENT_EXIT,      /* of a rank */
    JR_EVENT_NEWS,      /* a control block has changed, or logs have caught up */
    JR_EVENT_TRACEBACK, /* a rank began to print one */
    JR_EVENT_SLOW_DISK, /* logs wait for it; repeated while they do */
    JR_EVENT_READY,     /* a watched descriptor */
    JR_EVENT_CHILD      /* the exit of a child that is no rank */
};

struct jr_event {
    enum jr_event_kind kind;
    int number; /* of the signal, the rank, the descriptor or the process */
    int owner;  /* the id of that rank's jr_local_ranks */
    bool from_front;
    int sender; /* the pid that a signal came from; 0 if none shows */
    int wait_status;
    long peak_kib;
};

typedef void (*jr_event_sink)(const struct jr_event *event, void *context);

/* For reading, and perhaps for writing too. It may be called again to change that. */
bool jr_events_watch(int fd, bool for_writing);
void jr_events_unwatch(int fd);

/* Returns once it has reported something, or after `seconds`. */
void jr_events_wait(double seconds, jr_event_sink sink, void *context);
