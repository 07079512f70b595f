#include "os/terminal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

static bool stop_adding_returns(int fd)
{
    struct termios modes;
    if (tcgetattr(fd, &modes) != 0)
        return false;
    modes.c_oflag &= ~(tcflag_t)OPOST;
    return tcsetattr(fd, TCSANOW, &modes) == 0;
}

bool jr_terminal_pipe(int ends[2])
{
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        return false;
    char path[32];
    ends[1] = -1;
    /* Only for writing, so that what would wait there for a key fails instead. */
    if (unlockpt(ends[0]) == 0 && ptsname_r(ends[0], path, sizeof path) == 0 &&
        stop_adding_returns(ends[0]))
        ends[1] = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (ends[1] < 0)
        close(ends[0]);
    return ends[1] >= 0;
}
