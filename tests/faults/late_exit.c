/* For LD_PRELOAD. A warm rank's first process, having told its fork to begin, goes on only once a
 * SIGTERM has come for it, as it may on a busy machine. */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <unistd.h>

static bool has_been_told_to_stop(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, SIGTERM);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
ssize_t send(int fd, const void *bytes, size_t length, int flags)
{
    ssize_t sent = sendto(fd, bytes, length, flags, NULL, 0);
    if (length == 1 && *(const char *)bytes == '!') {
        close(creat("held", 0600));
        while (!has_been_told_to_stop())
            usleep(1000);
    }
    return sent;
}
