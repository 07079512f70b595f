/* jobrun.internal.c.net: sockets and pipes that never block, and that ranks don't inherit. */
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/descriptors.h"
#include "os/new_calls.h"
#include "os/sockets.h"
#include "rendezvous/pmix.h"
#include "script/bindings.h"
#include "supervisor/keepalive.h"

static int check_fd(lua_State *L, int index)
{
    return (int)luaL_checkinteger(L, index);
}

static int return_fd(lua_State *L, int fd)
{
    if (fd < 0)
        return luaL_fileresult(L, 0, NULL);
    lua_pushinteger(L, jr_descriptor_keep_private(fd));
    return 1;
}

static int net_listen(lua_State *L)
{
    jr_descriptors_raise_limit();
    return return_fd(L, jr_socket_listen(jr_check_c_string(L, 1), (int)luaL_optinteger(L, 2, 0)));
}

static int net_connect(lua_State *L)
{
    return return_fd(L, jr_socket_connect(jr_check_c_string(L, 1), (int)luaL_optinteger(L, 2, 0)));
}

static int net_accept(lua_State *L)
{
    return return_fd(L, jr_socket_accept(check_fd(L, 1)));
}

static int net_pair(lua_State *L)
{
    int ends[2];
    lua_createtable(L, 2, 0);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return luaL_fileresult(L, 0, NULL);
    for (int i = 0; i < 2; i++) {
        lua_pushinteger(L, jr_descriptor_keep_private(ends[i]));
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

static int net_take_stream(lua_State *L)
{
    int standard = check_fd(L, 1);
    int fd = fcntl(standard, F_DUPFD_CLOEXEC, 0);
    int empty = open("/dev/null", O_RDWR | O_CLOEXEC);
    bool is_taken =
        fd >= 0 && empty >= 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0 && dup2(empty, standard) >= 0;
    if (empty >= 0)
        close(empty);
    return return_fd(L, is_taken ? fd : -1);
}

static int net_wait(lua_State *L)
{
    struct pollfd entry = {.fd = check_fd(L, 1), .events = lua_toboolean(L, 3) ? POLLOUT : POLLIN};
    struct timespec timeout = jr_timespec(luaL_checknumber(L, 2));
    lua_pushboolean(L, ppoll(&entry, 1, &timeout, NULL) > 0);
    return 1;
}

static int net_exit_of(lua_State *L)
{
    return return_fd(L, (int)syscall(SYS_pidfd_open, (pid_t)luaL_checkinteger(L, 1), 0));
}

static int net_close(lua_State *L)
{
    jr_keepalive_remove(check_fd(L, 1));
    jr_descriptor_close(check_fd(L, 1));
    return 0;
}

static int net_pass_to_rank(lua_State *L)
{
    jr_descriptor_pass_to_rank(check_fd(L, 1), (int)luaL_checkinteger(L, 2));
    return 0;
}

static int net_keep_at_exec(lua_State *L)
{
    fcntl(check_fd(L, 1), F_SETFD, 0);
    return 0;
}

static bool is_not_ready(void)
{
    return errno == EAGAIN || errno == EINTR;
}

static int net_read(lua_State *L)
{
    static char bytes[64 * 1024];
    ssize_t length = recv(check_fd(L, 1), bytes, sizeof bytes, MSG_DONTWAIT);
    if (length < 0 && errno == ENOTSOCK)
        length = read(check_fd(L, 1), bytes, sizeof bytes);
    if (length == 0)
        return jr_return_failure(L, &(struct jr_error){"the connection was closed"});
    if (length < 0 && !is_not_ready())
        return luaL_fileresult(L, 0, NULL);
    lua_pushlstring(L, bytes, length > 0 ? (size_t)length : 0);
    return 1;
}

static int net_write(lua_State *L)
{
    size_t length;
    const char *bytes = luaL_checklstring(L, 2, &length);
    size_t skipped = (size_t)luaL_optinteger(L, 3, 0);
    luaL_argcheck(L, skipped <= length, 3, "past the end");
    ssize_t written = jr_keepalive_send(check_fd(L, 1), bytes + skipped, length - skipped);
    if (written < 0 && !is_not_ready())
        return luaL_fileresult(L, 0, NULL);
    lua_pushinteger(L, written > 0 ? written : 0);
    return 1;
}

static int net_keep_alive(lua_State *L)
{
    size_t length;
    const char *beat = luaL_checklstring(L, 2, &length);
    return luaL_fileresult(
        L, jr_keepalive_add(check_fd(L, 1), beat, length, luaL_checknumber(L, 3)), NULL);
}

/* Returns the port. */
static int set_address(lua_State *L, const char *name, const struct sockaddr *address)
{
    char text[64];
    int port = jr_socket_describe(address, text, sizeof text);
    jr_set_string(L, name, text);
    return port;
}

static int net_ends(lua_State *L)
{
    int fd = check_fd(L, 1);
    struct sockaddr_storage address = {0};
    struct ucred peer;
    lua_newtable(L);
    if (getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0)
        jr_set_integer(L, "port", set_address(L, "address", (struct sockaddr *)&address));
    if (address.ss_family == AF_UNIX &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0) {
        jr_set_integer(L, "peer_pid", peer.pid);
        jr_set_integer(L, "peer_user", peer.uid);
    } else if (getpeername(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0) {
        jr_set_integer(L, "peer_port", set_address(L, "peer_address", (struct sockaddr *)&address));
    }
    return 1;
}

static int net_pass_descriptor(lua_State *L)
{
    return luaL_fileresult(L, jr_socket_pass_descriptor(check_fd(L, 1), check_fd(L, 2)), NULL);
}

static int net_take_descriptor(lua_State *L)
{
    int fd = jr_socket_take_descriptor(check_fd(L, 1));
    lua_pushinteger(L, fd);
    return fd >= 0 ? 1 : luaL_fileresult(L, 0, NULL);
}

static int net_resolve(lua_State *L)
{
    struct addrinfo *found;
    int code = getaddrinfo(jr_check_c_string(L, 1), NULL,
                           &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    struct jr_error err;
    if (code != 0) {
        jr_error_set(&err, "%s", gai_strerror(code));
        return jr_return_failure(L, &err);
    }
    lua_newtable(L);
    for (const struct addrinfo *entry = found; entry != NULL; entry = entry->ai_next) {
        char text[64];
        jr_socket_describe(entry->ai_addr, text, sizeof text);
        lua_pushstring(L, text);
        lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    }
    freeaddrinfo(found);
    return 1;
}

static int net_interfaces(lua_State *L)
{
    struct ifaddrs *all = NULL;
    getifaddrs(&all);
    lua_newtable(L);
    for (const struct ifaddrs *entry = all; entry != NULL; entry = entry->ifa_next) {
        int family = entry->ifa_addr != NULL && (entry->ifa_flags & IFF_UP) != 0
                         ? entry->ifa_addr->sa_family
                         : AF_UNSPEC;
        if (family == AF_INET || family == AF_INET6) {
            lua_newtable(L);
            jr_set_string(L, "name", entry->ifa_name);
            set_address(L, "address", entry->ifa_addr);
            lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
        }
    }
    freeifaddrs(all);
    return 1;
}

static void sign(lua_State *L, unsigned char signature[crypto_auth_hmacsha256_BYTES])
{
    size_t key_length, length;
    const char *key = luaL_checklstring(L, 1, &key_length);
    const char *text = luaL_checklstring(L, 2, &length);
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)key, key_length);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)text, length);
    crypto_auth_hmacsha256_final(&state, signature);
}

static int net_sign(lua_State *L)
{
    unsigned char signature[crypto_auth_hmacsha256_BYTES];
    sign(L, signature);
    lua_pushlstring(L, (const char *)signature, sizeof signature);
    return 1;
}

static int net_verify(lua_State *L)
{
    unsigned char right[crypto_auth_hmacsha256_BYTES];
    size_t length;
    const char *given = luaL_checklstring(L, 3, &length);
    sign(L, right);
    lua_pushboolean(L, length == sizeof right && sodium_memcmp(given, right, length) == 0);
    return 1;
}

static int net_start_pmix(lua_State *L)
{
    struct jr_error err;
    pid_t client;
    int fd = jr_pmix_start(luaL_optstring(L, 1, NULL), &client, &err);
    if (fd < 0)
        return jr_return_failure(L, &err);
    lua_newtable(L);
    jr_set_integer(L, "fd", fd);
    jr_set_integer(L, "pid", client);
    return 1;
}

int jr_open_net(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"listen", net_listen},
        {"connect", net_connect},
        {"accept", net_accept},
        {"pair", net_pair},
        {"take_stream", net_take_stream},
        {"wait", net_wait},
        {"exit_of", net_exit_of},
        {"close", net_close},
        {"pass_to_rank", net_pass_to_rank},
        {"keep_at_exec", net_keep_at_exec},
        {"read", net_read},
        {"write", net_write},
        {"keep_alive", net_keep_alive},
        {"ends", net_ends},
        {"pass_descriptor", net_pass_descriptor},
        {"take_descriptor", net_take_descriptor},
        {"resolve", net_resolve},
        {"interfaces", net_interfaces},
        {"sign", net_sign},
        {"verify", net_verify},
        {"start_pmix", net_start_pmix},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    jr_set_integer(L, "EAGAIN", EAGAIN);
    jr_set_integer(L, "EADDRINUSE", EADDRINUSE);
    return 1;
}
