#include "os/machine.h"

#include <limits.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "os/io.h"

static long cores_for_quota(long quota, long period)
{
    return quota > 0 && period > 0 ? (quota + period - 1) / period : LONG_MAX;
}

/* Every ancestor of a version 2 cgroup limits it too. */
static long unified_quota(void)
{
    char groups[4096];
    char *group =
        jr_read_text("/proc/self/cgroup", groups, sizeof groups) ? strstr(groups, "0::/") : NULL;
    if (group == NULL)
        return LONG_MAX;
    group += strlen("0::");
    group[strcspn(group, "\n")] = '\0';

    long fewest = LONG_MAX;
    for (char *end = group + strlen(group); end != NULL; end = strrchr(group, '/')) {
        *end = '\0';
        char path[sizeof groups + 32];
        char limit[64];
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/cpu.max", group);
        if (jr_read_text(path, limit, sizeof limit)) {
            char *period;
            long quota = strtol(limit, &period, 10);
            long cores = cores_for_quota(quota, strtol(period, NULL, 10));
            fewest = cores < fewest ? cores : fewest;
        }
    }
    return fewest;
}

static long legacy_quota(void)
{
    char quota[32];
    char period[32];
    if (!jr_read_text("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota, sizeof quota) ||
        !jr_read_text("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period, sizeof period)) {
        return LONG_MAX;
    }
    return cores_for_quota(strtol(quota, NULL, 10), strtol(period, NULL, 10));
}

static int usable_cores;

void jr_limit_usable_cores(int most)
{
    usable_cores = most < jr_usable_cores() ? most : usable_cores;
}

int jr_usable_cores(void)
{
    if (usable_cores == 0) {
        cpu_set_t set;
        long cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : get_nprocs();
        long quota = unified_quota();
        quota = quota == LONG_MAX ? legacy_quota() : quota;
        usable_cores = (int)(quota < cores ? quota : cores);
    }
    return usable_cores;
}

void jr_leave_core(int core)
{
    cpu_set_t all;
    if (sched_getaffinity(0, sizeof all, &all) != 0)
        return;
    cpu_set_t others = all;
    CPU_CLR((size_t)core, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof all, &all);
}

size_t jr_total_memory(void)
{
    static size_t known;
    if (known == 0) {
        struct sysinfo info;
        known =
            sysinfo(&info) == 0 ? (info.totalram + info.totalswap) * info.mem_unit : SIZE_MAX / 4;
    }
    return known;
}

int jr_free_port(int wanted)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return 0;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)wanted)};
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){wanted != 0}, sizeof(int));
    socklen_t size = sizeof address;
    bool found = bind(fd, (struct sockaddr *)&address, size) == 0 &&
                 getsockname(fd, (struct sockaddr *)&address, &size) == 0;
    close(fd);
    return found ? ntohs(address.sin_port) : 0;
}
