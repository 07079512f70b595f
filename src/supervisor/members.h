/* The state that the files of the supervisor's event loop share. */
#pragma once

#include "supervisor/group.h"
#include "supervisor/stream.h"

struct jr_member {
    bool is_alive;
    struct jr_log log;
    struct jr_stream streams[JR_CHANNELS];
};

struct jr_group {
    const struct jr_group_plan *plan;
    struct jr_group_outcome *outcome;
    struct jr_board *board;
    struct jr_member *members;
    int alive;
    int signal_fd;
    int output_fd; /* an epoll over the ranks' streams */

    bool has_seen_failure;
    bool has_seen_stop;
    bool has_seen_ctrl_c;
    bool is_ending; /* ranks were told to end, so their exits are no failures */
    bool is_suspended;

    /* Times at which something is due; 0 for never. */
    double interrupt_at;
    double kill_deaf_at;
    double kill_all_at;
    double stall_at;
    double live_text_at;
};

/* spawn.c */
bool jr_group_spawn(struct jr_group *group, struct jr_error *err);

/* control.c */
void jr_group_take_signals(struct jr_group *group);
void jr_group_meet_deadlines(struct jr_group *group, double now);
void jr_group_note_activity(struct jr_group *group);
