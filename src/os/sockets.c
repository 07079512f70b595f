#include "os/sockets.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

struct place {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t size;
};

static bool parse(const char *address, int port, struct place *place)
{
    *place = (struct place){0};
    size_t length = strlen(address);
    errno = EINVAL;
    if (length >= sizeof place->local.sun_path)
        return false;
    if (*address == '@') {
        place->local.sun_family = AF_UNIX;
        memcpy(place->local.sun_path + 1, address + 1, length - 1);
        place->size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
        return true;
    }
    if (strchr(address, ':') == NULL) {
        place->v4 = (struct sockaddr_in){AF_INET, .sin_port = htons((uint16_t)port)};
        place->size = sizeof place->v4;
        return inet_pton(AF_INET, address, &place->v4.sin_addr) == 1;
    }
    char bare[sizeof place->local.sun_path];
    const char *scope = strchr(address, '%');
    snprintf(bare, sizeof bare, "%.*s", (int)strcspn(address, "%"), address);
    place->v6 =
        (struct sockaddr_in6){AF_INET6, .sin6_port = htons((uint16_t)port),
                              .sin6_scope_id = scope != NULL ? if_nametoindex(scope + 1) : 0};
    place->size = sizeof place->v6;
    return inet_pton(AF_INET6, bare, &place->v6.sin6_addr) == 1;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static int open_for(const struct place *place)
{
    int fd = socket(place->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && place->any.sa_family != AF_UNIX) {
        /* A listener's connections inherit these. */
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 60);
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 10);
    }
    return fd;
}

static int give_up(int fd)
{
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

int jr_socket_listen(const char *address, int port)
{
    if (*address == '\0') {
        int fd = jr_socket_listen("::", port);
        return fd >= 0 || errno == EADDRINUSE ? fd : jr_socket_listen("0.0.0.0", port);
    }
    struct place place;
    int fd = parse(address, port, &place) ? open_for(&place) : -1;
    if (fd < 0)
        return -1;
    if (place.any.sa_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    return bind(fd, &place.any, place.size) == 0 && listen(fd, SOMAXCONN) == 0 ? fd : give_up(fd);
}

int jr_socket_connect(const char *address, int port)
{
    struct place place;
    int fd = parse(address, port, &place) ? open_for(&place) : -1;
    if (fd < 0)
        return -1;
    return connect(fd, &place.any, place.size) == 0 || errno == EINPROGRESS ? fd : give_up(fd);
}

int jr_socket_accept(int listener)
{
    return accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

int jr_socket_describe(const struct sockaddr *address, char *text, size_t size)
{
    *text = '\0';
    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
        inet_ntop(AF_INET, &v4->sin_addr, text, (socklen_t)size);
        return ntohs(v4->sin_port);
    }
    if (address->sa_family != AF_INET6)
        return 0;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
    if (IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr)) {
        inet_ntop(AF_INET, &v6->sin6_addr.s6_addr[12], text, (socklen_t)size);
    } else {
        inet_ntop(AF_INET6, &v6->sin6_addr, text, (socklen_t)size);
    }
    char name[IF_NAMESIZE];
    if (v6->sin6_scope_id != 0 && if_indextoname(v6->sin6_scope_id, name) != NULL)
        snprintf(text + strlen(text), size - strlen(text), "%%%s", name);
    return ntohs(v6->sin6_port);
}

struct parcel {
    struct msghdr message;
    struct iovec vector;
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct msghdr *wrap(struct parcel *parcel)
{
    *parcel = (struct parcel){
        .message = {.msg_iov = &parcel->vector,
                    .msg_iovlen = 1,
                    .msg_control = parcel->control,
                    .msg_controllen = sizeof parcel->control},
        .vector = {&parcel->byte, 1},
    };
    return &parcel->message;
}

bool jr_socket_pass_descriptor(int socket, int fd)
{
    struct parcel parcel;
    struct msghdr *message = wrap(&parcel);
    struct cmsghdr *header = (struct cmsghdr *)parcel.control;
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    return sendmsg(socket, message, MSG_NOSIGNAL) == 1;
}

int jr_socket_take_descriptor(int socket)
{
    struct parcel parcel;
    struct msghdr *message = wrap(&parcel);
    if (recvmsg(socket, message, MSG_CMSG_CLOEXEC) < 0)
        return -1;
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);
    int fd = -1;
    errno = EPROTO;
    if (header != NULL && header->cmsg_type == SCM_RIGHTS)
        memcpy(&fd, CMSG_DATA(header), sizeof fd);
    return fd;
}
