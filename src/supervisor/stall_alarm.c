#include "supervisor/stall_alarm.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/descendants.h"
#include "os/io.h"
#include "os/signals.h"

#define LOOKS_PER_TIMEOUT 4

static struct {
    void (*on_stall)(void);
    unsigned long long written;
    int silent_looks;
} alarm_state;

/* A process's count includes its children that have ended. */
static void add_written(pid_t pid, void *total)
{
    char path[32];
    char counts[256];
    snprintf(path, sizeof path, "/proc/%d/io", pid);
    const char *field = jr_read_text(path, counts, sizeof counts) ? strstr(counts, "wchar:") : NULL;
    if (field != NULL)
        *(unsigned long long *)total += strtoull(field + strlen("wchar:"), NULL, 10);
    jr_each_child(pid, add_written, total);
}

static unsigned long long bytes_written(void)
{
    unsigned long long total = 0;
    add_written(getpid(), &total);
    return total;
}

static void look(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    int saved_errno = errno;
    unsigned long long written = bytes_written();
    alarm_state.silent_looks = written == alarm_state.written ? alarm_state.silent_looks + 1 : 0;
    alarm_state.written = written;
    if (alarm_state.silent_looks == LOOKS_PER_TIMEOUT)
        alarm_state.on_stall();
    errno = saved_errno;
}

void jr_stall_alarm_set(double seconds, void (*on_stall)(void))
{
    alarm_state.on_stall = on_stall;
    alarm_state.written = bytes_written();
    alarm_state.silent_looks = 0;
    jr_signal_handle(SIGALRM, look, SA_RESTART);
    struct timespec span = jr_timespec(seconds / LOOKS_PER_TIMEOUT + 1e-3);
    struct timeval period = {span.tv_sec, span.tv_nsec / 1000};
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

void jr_stall_alarm_clear(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    signal(SIGALRM, SIG_DFL);
}
