/* jobrun.internal.c.process: this process, and short-lived children. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/io.h"
#include "script/bindings.h"

static _Noreturn void work_in_child(lua_State *L, int result)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    lua_settop(L, 1);
    bool is_sound = lua_pcall(L, 0, 1, 0) == LUA_OK;
    size_t length = 0;
    const char *text = lua_tolstring(L, -1, &length);
    _exit(jr_write_all(result, text, length) && is_sound ? 0 : 1);
}

static bool push_file(lua_State *L, int fd)
{
    off_t length = lseek(fd, 0, SEEK_END);
    if (length < 0)
        return false;
    luaL_Buffer text;
    bool is_whole =
        pread(fd, luaL_buffinitsize(L, &text, (size_t)length), (size_t)length, 0) == length;
    luaL_pushresultsize(&text, is_whole ? (size_t)length : 0);
    return is_whole;
}

/* The result goes through a file, since a pipe would stay open in whatever the child starts. */
static int process_in_child(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    double seconds = luaL_checknumber(L, 2);
    fflush(NULL);
    signal(SIGCHLD, SIG_DFL);
    int result = memfd_create("jobrun-result", MFD_CLOEXEC);
    pid_t child = result >= 0 ? fork() : -1;
    if (child == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(seconds < 1e9 ? (unsigned)seconds + 1 : 0);
        work_in_child(L, result);
    }
    const char *problem = child < 0 ? strerror(errno) : NULL;
    int status = 0;
    while (problem == NULL && waitpid(child, &status, 0) < 0)
        problem = errno == EINTR ? NULL : strerror(errno);
    if (problem == NULL && WIFSIGNALED(status))
        problem = WTERMSIG(status) == SIGALRM ? "it took too long" : strsignal(WTERMSIG(status));
    if (problem == NULL && !push_file(L, result))
        problem = "its answer could not be read";
    close(result);
    if (problem != NULL)
        lua_pushstring(L, problem);
    lua_pushboolean(L, problem == NULL && status == 0);
    lua_insert(L, -2);
    return 2;
}

static int process_abort(lua_State *L)
{
    pid_t pid = (pid_t)luaL_checkinteger(L, 1);
    luaL_argcheck(L, pid > 1, 1, "no single process");
    prlimit(pid, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL);
    kill(pid, SIGABRT);
    kill(pid, SIGCONT);
    return 0;
}

static int process_user(lua_State *L)
{
    lua_pushinteger(L, geteuid());
    return 1;
}

static int process_parent(lua_State *L)
{
    lua_pushinteger(L, getppid());
    return 1;
}

static int process_cpus(lua_State *L)
{
    cpu_set_t set;
    lua_newtable(L);
    if (sched_getaffinity(0, sizeof set, &set) != 0)
        return 1;
    for (int cpu = 0, count = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &set)) {
            lua_pushinteger(L, cpu);
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}

static int process_bind(lua_State *L)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int index = 1; index <= lua_gettop(L); index++)
        CPU_SET(luaL_checkinteger(L, index), &set);
    return luaL_fileresult(L, sched_setaffinity(0, sizeof set, &set) == 0, NULL);
}

int jr_open_process(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"in_child", process_in_child},
        {"abort", process_abort},
        {"cpus", process_cpus},
        {"bind", process_bind},
        {"user", process_user},
        {"parent", process_parent},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}
