/* Forks the ranks and wires up their output. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "os/machine.h"
#include "os/signals.h"
#include "rank/self.h"
#include "supervisor/members.h"

static struct rlimit inherited_file_limit;

/* A rank costs the supervisor three descriptors, and the usual soft limit is 1024. */
static void raise_file_limit(void)
{
    if (inherited_file_limit.rlim_max == 0 &&
        getrlimit(RLIMIT_NOFILE, &inherited_file_limit) == 0) {
        rlim_t most = inherited_file_limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    }
}

static void take_descriptors(const struct jr_group *group, int rank, const int *write_ends)
{
    for (int other = 0; other <= rank; other++) {
        for (int channel = 0; channel < JR_CHANNELS; channel++)
            close(group->members[other].streams[channel].fd);
    }
    close(group->signal_fd);
    close(group->output_fd);
    jr_console_forget();
    for (int channel = 0; channel < JR_CHANNELS; channel++) {
        dup2(write_ends[channel], STDOUT_FILENO + channel);
        close(write_ends[channel]);
    }
    if (rank != group->plan->stdin_rank) {
        close(STDIN_FILENO);
        open("/dev/null", O_RDONLY);
    }
    static char line_buffer[BUFSIZ];
    setvbuf(stdout, line_buffer, _IOLBF, sizeof line_buffer);
}

static _Noreturn void become_rank(const struct jr_group *group, int rank, const int *write_ends)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != group->board->supervisor)
        _exit(128 + SIGKILL);
    char name[24];
    snprintf(name, sizeof name, "jobrun:rank%d", rank);
    prctl(PR_SET_NAME, name);
    take_descriptors(group, rank, write_ends);
    setrlimit(RLIMIT_NOFILE, &inherited_file_limit);
    jr_signals_restore_defaults();

    jr_self = (struct jr_self){
        .board = group->board,
        .rank = rank,
        .stop_signal = group->plan->stop_signal,
        .has_own_core = group->plan->size <= jr_usable_cores(),
    };
    group->plan->enter(rank, group->plan->context);
    _exit(1);
}

static bool open_stream(struct jr_group *group, int rank, enum jr_channel channel, int *write_end)
{
    const struct jr_group_plan *plan = group->plan;
    struct jr_stream *stream = &group->members[rank].streams[channel];
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *write_end = ends[1];
    bool from_every_rank = channel == JR_STDERR || plan->show_every_rank;
    *stream = (struct jr_stream){
        .fd = ends[0],
        .log = &group->members[rank].log,
        .channel = channel,
        .is_shown = from_every_rank || rank == 0,
        .is_labelled = from_every_rank && plan->log_dir != NULL,
        .may_prompt = rank == plan->stdin_rank && isatty(STDIN_FILENO) == 1,
    };
    snprintf(stream->label, sizeof stream->label, "[rank %hu] ", (unsigned short)rank);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = stream};
    return fcntl(stream->fd, F_SETFL, O_NONBLOCK) == 0 &&
           epoll_ctl(group->output_fd, EPOLL_CTL_ADD, stream->fd, &event) == 0;
}

static bool spawn_rank(struct jr_group *group, int rank, struct jr_error *err)
{
    int write_ends[JR_CHANNELS] = {-1, -1};
    pid_t pid = -1;
    if (open_stream(group, rank, JR_STDOUT, &write_ends[JR_STDOUT]) &&
        open_stream(group, rank, JR_STDERR, &write_ends[JR_STDERR])) {
        pid = fork();
    }
    if (pid == 0)
        become_rank(group, rank, write_ends);
    int cause = errno;
    close(write_ends[JR_STDOUT]);
    close(write_ends[JR_STDERR]);
    if (pid < 0) {
        return jr_fail(err,
                       "cannot start rank %d of %d: %s; start fewer ranks or raise `ulimit -%c`",
                       rank, group->plan->size, strerror(cause), cause == EMFILE ? 'n' : 'u');
    }
    /* The rank does this too: whichever runs first, the group exists before it is signalled. */
    setpgid(pid, pid);
    group->outcome->ranks[rank].pid = pid;
    group->members[rank].is_alive = true;
    group->alive++;
    return true;
}

static void open_log(struct jr_log *log, const char *dir, int rank)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/rank%d.log", dir, rank);
    log->fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    log->error = log->fd < 0 ? errno : 0;
}

bool jr_group_spawn(struct jr_group *group, struct jr_error *err)
{
    const struct jr_group_plan *plan = group->plan;
    raise_file_limit();
    /* Asked once here, so that the ranks inherit the answer. */
    jr_usable_cores();
    fflush(NULL);
    for (int rank = 0; rank < plan->size; rank++) {
        if (!spawn_rank(group, rank, err))
            return false;
    }
    for (int rank = 0; plan->log_dir != NULL && rank < plan->size; rank++) {
        open_log(&group->members[rank].log, plan->log_dir, rank);
    }
    return true;
}
