/* jobrun.internal.c.system: what Lua's own libraries lack of the operating system. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <iconv.h>
#include <limits.h>
#include <locale.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/descriptors.h"
#include "os/io.h"
#include "os/machine.h"
#include "script/bindings.h"
#include "script/library.h"

static int system_kind(lua_State *L)
{
    struct stat info;
    const char *path = jr_check_c_string(L, 1);
    if ((lua_toboolean(L, 2) ? lstat(path, &info) : stat(path, &info)) != 0)
        return luaL_fileresult(L, 0, NULL);
    lua_pushstring(L, S_ISREG(info.st_mode) ? "file" : S_ISDIR(info.st_mode) ? "folder" : "other");
    return 1;
}

/* It opens the file, since NFS then asks its server. */
static int system_info(lua_State *L)
{
    struct stat info;
    int fd = open(jr_check_c_string(L, 1), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_known = fd >= 0 && fstat(fd, &info) == 0;
    int cause = errno;
    close(fd);
    errno = cause;
    if (!is_known)
        return luaL_fileresult(L, 0, NULL);
    lua_newtable(L);
    jr_set_number(L, "modified", (double)info.st_mtim.tv_sec + (double)info.st_mtim.tv_nsec * 1e-9);
    jr_set_boolean(L, "is_private", (info.st_mode & (S_IRWXG | S_IRWXO)) == 0);
    return 1;
}

static int system_is_writable(lua_State *L)
{
    lua_pushboolean(L, access(jr_check_c_string(L, 1), W_OK) == 0);
    return 1;
}

static int close_listing(lua_State *L)
{
    DIR **folder = lua_touserdata(L, 1);
    if (*folder != NULL)
        closedir(*folder);
    *folder = NULL;
    return 0;
}

static int system_list(lua_State *L)
{
    const char *path = jr_check_c_string(L, 1);
    DIR **folder = lua_newuserdatauv(L, sizeof(DIR *), 0);
    *folder = NULL;
    if (luaL_newmetatable(L, "jobrun.listing")) {
        lua_pushcfunction(L, close_listing);
        lua_setfield(L, -2, "__gc");
    }
    lua_setmetatable(L, -2);
    *folder = opendir(path);
    if (*folder == NULL)
        return luaL_fileresult(L, 0, NULL);
    lua_newtable(L);
    lua_Integer count = 0;
    for (const struct dirent *entry; errno = 0, (entry = readdir(*folder)) != NULL;) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            lua_pushstring(L, entry->d_name);
            lua_seti(L, -2, ++count);
        }
    }
    int results = errno == 0 ? 1 : luaL_fileresult(L, 0, NULL);
    closedir(*folder);
    *folder = NULL;
    return results;
}

/* In UTF-8 whatever the user's locale, so that `?` stands for one accented letter everywhere. */
static int system_matches(lua_State *L)
{
    static locale_t utf8;
    const char *pattern = jr_check_c_string(L, 1);
    const char *name = jr_check_c_string(L, 2);
    if (utf8 == NULL)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    bool matches = fnmatch(pattern, name, FNM_PERIOD) == 0;
    uselocale(before);
    lua_pushboolean(L, matches);
    return 1;
}

/* No encoding that jobrun reads takes more than twice its bytes as UTF-8. */
static int system_to_utf8(lua_State *L)
{
    size_t length;
    char *from = (char *)luaL_checklstring(L, 1, &length);
    const char *encoding = jr_check_c_string(L, 2);
    luaL_Buffer text;
    size_t room = 2 * length;
    char *start = luaL_buffinitsize(L, &text, room);
    char *to = start;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return luaL_fileresult(L, 0, NULL);
    bool is_whole = iconv(converter, &from, &length, &to, &room) != (size_t)-1;
    iconv_close(converter);
    luaL_pushresultsize(&text, (size_t)(to - start));
    lua_pushboolean(L, is_whole);
    return 2;
}

static int system_make_folder(lua_State *L)
{
    return luaL_fileresult(L, mkdir(jr_check_c_string(L, 1), 0777) == 0, NULL);
}

static int system_create_exclusively(lua_State *L)
{
    int fd = open(jr_check_c_string(L, 1), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return luaL_fileresult(L, fd >= 0 && close(fd) == 0, NULL);
}

/* Returns the first failure to Lua, or true. */
static int close_after(lua_State *L, int fd, bool is_written)
{
    if (is_written)
        return luaL_fileresult(L, close(fd) == 0, NULL);
    int results = luaL_fileresult(L, 0, NULL);
    close(fd);
    return results;
}

static int system_write_new(lua_State *L)
{
    size_t length;
    const char *content = luaL_checklstring(L, 2, &length);
    int fd = open(jr_check_c_string(L, 1), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                  lua_toboolean(L, 3) ? 0600 : 0666);
    if (fd < 0)
        return luaL_fileresult(L, 0, NULL);
    return close_after(L, fd,
                       jr_write_all(fd, content, length) && (fsync(fd) == 0 || errno == EINVAL));
}

/* NFS keeps two hosts' appends apart only under a lock, and reports a failure only at the close. */
static int system_append_locked(lua_State *L)
{
    size_t length;
    const char *content = luaL_checklstring(L, 2, &length);
    int fd = open(jr_check_c_string(L, 1), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0)
        return luaL_fileresult(L, 0, NULL);
    /* A file system without locks leaves no better way. */
    while (fcntl(fd, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK}) != 0 && errno == EINTR)
        continue;
    return close_after(L, fd, jr_write_all(fd, content, length));
}

/* A file system that has no locks counts as granting one. A folder can take only a shared lock. */
static int system_lock(lua_State *L)
{
    bool only_tests = lua_toboolean(L, 2);
    int fd = open(jr_check_c_string(L, 1), (only_tests ? O_RDONLY : O_WRONLY | O_CREAT) | O_CLOEXEC,
                  0666);
    bool is_folder = fd < 0 && errno == EISDIR;
    fd = is_folder ? open(lua_tostring(L, 1), O_RDONLY | O_CLOEXEC) : fd;
    if (fd < 0)
        return luaL_fileresult(L, 0, NULL);
    struct flock lock = {.l_type = is_folder ? F_RDLCK : F_WRLCK};
    bool is_held = only_tests
                       ? fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK
                       : fcntl(fd, F_OFD_SETLK, &lock) != 0 && (errno == EAGAIN || errno == EACCES);
    if (is_held || only_tests) {
        close(fd);
        lua_pushboolean(L, !is_held);
    } else {
        lua_pushinteger(L, jr_descriptor_keep_private(fd));
    }
    return 1;
}

static int system_sync(lua_State *L)
{
    int fd = open(jr_check_c_string(L, 1), O_RDONLY | O_CLOEXEC);
    int results = luaL_fileresult(L, fd >= 0 && (fsync(fd) == 0 || errno == EINVAL), NULL);
    close(fd);
    return results;
}

static int system_read_link(lua_State *L)
{
    char target[PATH_MAX];
    ssize_t length = readlink(jr_check_c_string(L, 1), target, sizeof target);
    if (length < 0)
        return luaL_fileresult(L, 0, NULL);
    lua_pushlstring(L, target, (size_t)length);
    return 1;
}

static int system_real_path(lua_State *L)
{
    char path[PATH_MAX];
    if (realpath(jr_check_c_string(L, 1), path) == NULL)
        return luaL_fileresult(L, 0, NULL);
    lua_pushstring(L, path);
    return 1;
}

static int system_home_of(lua_State *L)
{
    const char *name = jr_check_c_string(L, 1);
    const struct passwd *user = *name != '\0' ? getpwnam(name) : getpwuid(getuid());
    lua_pushstring(L, user != NULL ? user->pw_dir : NULL);
    return 1;
}

static int system_setenv(lua_State *L)
{
    const char *name = jr_check_c_string(L, 1);
    return luaL_fileresult(
        L, (lua_isnoneornil(L, 2) ? unsetenv(name) : setenv(name, jr_check_c_string(L, 2), 1)) == 0,
        NULL);
}

static int system_environment(lua_State *L)
{
    lua_newtable(L);
    for (char **entry = environ; *entry != NULL; entry++) {
        const char *equals = strchr(*entry, '=');
        if (equals != NULL) {
            lua_pushlstring(L, *entry, (size_t)(equals - *entry));
            lua_pushstring(L, equals + 1);
            lua_rawset(L, -3);
        }
    }
    return 1;
}

static int system_host(lua_State *L)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    lua_pushstring(L, name);
    return 1;
}

static int system_processor(lua_State *L)
{
    struct utsname names = {0};
    uname(&names);
    lua_pushstring(L, names.machine);
    return 1;
}

static int system_change_folder(lua_State *L)
{
    return luaL_fileresult(L, chdir(jr_check_c_string(L, 1)) == 0, NULL);
}

static int system_umask(lua_State *L)
{
    mode_t before = umask((mode_t)luaL_optinteger(L, 1, 0777));
    if (lua_isnoneornil(L, 1))
        umask(before);
    lua_pushinteger(L, before);
    return 1;
}

static int system_pid(lua_State *L)
{
    lua_pushinteger(L, getpid());
    return 1;
}

static int system_clock(lua_State *L)
{
    lua_pushnumber(L, jr_clock());
    return 1;
}

static int system_time(lua_State *L)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    lua_pushnumber(L, (double)now.tv_sec + (double)now.tv_nsec * 1e-9);
    return 1;
}

static int system_cores(lua_State *L)
{
    lua_pushinteger(L, jr_usable_cores());
    return 1;
}

static int system_free_port(lua_State *L)
{
    int port = jr_free_port((int)luaL_optinteger(L, 1, 0));
    if (port == 0)
        return luaL_fileresult(L, 0, NULL);
    lua_pushinteger(L, port);
    return 1;
}

static int system_random(lua_State *L)
{
    uint32_t value;
    if (getrandom(&value, sizeof value, 0) != sizeof value)
        return luaL_error(L, "cannot draw a random number: %s", strerror(errno));
    lua_pushinteger(L, value);
    return 1;
}

static int system_terminal_width(lua_State *L)
{
    struct winsize size;
    if (ioctl((int)luaL_optinteger(L, 1, STDOUT_FILENO), TIOCGWINSZ, &size) != 0) {
        luaL_pushfail(L);
    } else {
        lua_pushinteger(L, size.ws_col > 0 ? size.ws_col : 80);
    }
    return 1;
}

static int system_divert_stdout(lua_State *L)
{
    static int original = -1;
    fflush(stdout);
    if (lua_toboolean(L, 1) && original < 0) {
        original = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
        dup2(STDERR_FILENO, STDOUT_FILENO);
    } else if (!lua_toboolean(L, 1) && original >= 0) {
        dup2(original, STDOUT_FILENO);
        close(original);
        original = -1;
    }
    return 0;
}

static int system_built_in_modules(lua_State *L)
{
    lua_newtable(L);
    for (lua_Integer i = 0; jr_library[i].name != NULL; i++) {
        lua_pushstring(L, jr_library[i].name);
        lua_seti(L, -2, i + 1);
    }
    return 1;
}

int jr_open_system(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"kind", system_kind},
        {"info", system_info},
        {"list", system_list},
        {"matches", system_matches},
        {"to_utf8", system_to_utf8},
        {"make_folder", system_make_folder},
        {"create_exclusively", system_create_exclusively},
        {"write_new", system_write_new},
        {"append_locked", system_append_locked},
        {"is_writable", system_is_writable},
        {"lock", system_lock},
        {"sync", system_sync},
        {"read_link", system_read_link},
        {"real_path", system_real_path},
        {"home_of", system_home_of},
        {"setenv", system_setenv},
        {"environment", system_environment},
        {"host", system_host},
        {"processor", system_processor},
        {"change_folder", system_change_folder},
        {"umask", system_umask},
        {"pid", system_pid},
        {"clock", system_clock},
        {"time", system_time},
        {"cores", system_cores},
        {"free_port", system_free_port},
        {"random", system_random},
        {"terminal_width", system_terminal_width},
        {"divert_stdout", system_divert_stdout},
        {"built_in_modules", system_built_in_modules},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    lua_pushliteral(L, JR_VERSION);
    lua_setfield(L, -2, "version");
    jr_set_integer(L, "EACCES", EACCES);
    jr_set_integer(L, "EEXIST", EEXIST);
    jr_set_integer(L, "ELOOP", ELOOP);
    jr_set_integer(L, "ENAMETOOLONG", ENAMETOOLONG);
    jr_set_integer(L, "ENOENT", ENOENT);
    jr_set_integer(L, "ENOTDIR", ENOTDIR);
    return 1;
}
