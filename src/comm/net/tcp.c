/* The TCP transport. Each lane from one rank to another is a connection of its own, which the
 * sender makes at its first message and opens with a signed greeting. */
#include <errno.h>
#include <poll.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "comm/net/exchange.h"
#include "os/clock.h"
#include "os/sockets.h"
#include "rank/self.h"

/* Connections that have not yet greeted. A newer one pushes out the oldest. */
#define MOST_STRANGERS 256

struct greeting {
    int32_t from, to, lane;
    unsigned char signature[crypto_auth_hmacsha256_BYTES];
};

struct connection {
    int fd;
    size_t greeted; /* bytes of the greeting that have passed */
    bool is_open;
};

struct stranger {
    struct connection connection;
    struct greeting greeting;
};

static int listener;
/* [rank][lane][is_send] */
static struct connection *connections;
static struct stranger strangers[MOST_STRANGERS];
static size_t next_stranger;

static struct connection *connection_of(int peer, int lane, bool is_send)
{
    return &connections[((size_t)peer * JR_LANES + lane) * 2 + is_send];
}

static struct greeting greeting_for(int from, int to, int lane)
{
    struct greeting greeting = {from, to, lane, {0}};
    crypto_auth_hmacsha256(greeting.signature, (const unsigned char *)&greeting,
                           offsetof(struct greeting, signature), jr_self.control->key);
    return greeting;
}

static void hear(struct stranger *stranger)
{
    struct connection *connection = &stranger->connection;
    struct greeting *given = &stranger->greeting;
    ssize_t length = recv(connection->fd, (char *)given + connection->greeted,
                          sizeof *given - connection->greeted, 0);
    if (length < 0 && errno == EAGAIN)
        return;
    connection->greeted += length > 0 ? (size_t)length : 0;
    if (length > 0 && connection->greeted < sizeof *given)
        return;
    struct greeting right = greeting_for(given->from, jr_self.rank, given->lane);
    bool is_peer = length > 0 && sodium_memcmp(given, &right, sizeof right) == 0 &&
                   given->from >= 0 && given->from < jr_self.control->world_size &&
                   given->lane >= 0 && given->lane < JR_LANES;
    if (is_peer && !connection_of(given->from, given->lane, false)->is_open) {
        *connection_of(given->from, given->lane, false) = *connection;
    } else {
        close(connection->fd);
    }
    connection->is_open = false;
}

/* Returns why no more can be accepted, if that is for want of something. */
static const char *admit_peers(void)
{
    for (size_t i = 0; i < MOST_STRANGERS; i++) {
        if (strangers[i].connection.is_open)
            hear(&strangers[i]);
    }
    for (int taken = 0; taken < MOST_STRANGERS; taken++) {
        int fd = jr_socket_accept(listener);
        if (fd < 0 && errno == EMFILE)
            return "too many open files; raise `ulimit -n`";
        if (fd < 0)
            return errno == ENFILE || errno == ENOBUFS || errno == ENOMEM ? strerror(errno) : NULL;
        struct stranger *stranger = &strangers[next_stranger];
        if (stranger->connection.is_open)
            close(stranger->connection.fd);
        stranger->connection = (struct connection){fd, 0, true};
        hear(stranger);
        next_stranger = (next_stranger + stranger->connection.is_open) % MOST_STRANGERS;
    }
    return NULL;
}

static long lose(int rank, const char *reason, struct jr_error *err)
{
    const struct jr_peer *peer = jr_control_peer(jr_self.control, rank);
    jr_error_set(err, "the connection with rank %d (%s, port %d) failed: %s", rank, peer->address,
                 peer->port, reason);
    return -1;
}

static long send_some(struct jr_transfer *transfer, struct iovec *vectors, struct jr_error *err)
{
    struct connection *connection = connection_of(transfer->peer, transfer->lane, true);
    if (!connection->is_open) {
        const struct jr_peer *peer = jr_control_peer(jr_self.control, transfer->peer);
        connection->fd = jr_socket_connect(peer->address, peer->port);
        connection->is_open = connection->fd >= 0;
        if (!connection->is_open)
            return lose(transfer->peer, strerror(errno), err);
    }
    struct greeting greeting;
    size_t to_greet = sizeof greeting - connection->greeted;
    if (to_greet > 0)
        greeting = greeting_for(jr_self.rank, transfer->peer, transfer->lane);
    vectors[0] = (struct iovec){(char *)&greeting + connection->greeted, to_greet};
    ssize_t sent = sendmsg(connection->fd, &(struct msghdr){.msg_iov = vectors, .msg_iovlen = 3},
                           MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : lose(transfer->peer, strerror(errno), err);
    connection->greeted += jr_min((size_t)sent, to_greet);
    return sent - (long)jr_min((size_t)sent, to_greet);
}

static long advance(struct jr_transfer *transfer, const struct jr_piece pieces[2],
                    struct jr_error *err)
{
    if (connections == NULL)
        connections =
            calloc((size_t)jr_self.control->world_size * JR_LANES * 2, sizeof *connections);
    if (connections == NULL)
        return lose(transfer->peer, "out of memory", err);
    struct iovec vectors[3] = {
        {0}, {pieces[0].start, pieces[0].length}, {pieces[1].start, pieces[1].length}};
    if (transfer->is_send)
        return send_some(transfer, vectors, err);
    const struct connection *connection = connection_of(transfer->peer, transfer->lane, false);
    const char *shortage = connection->is_open ? NULL : admit_peers();
    if (!connection->is_open)
        return shortage != NULL ? lose(transfer->peer, shortage, err) : 0;
    ssize_t received =
        recvmsg(connection->fd, &(struct msghdr){.msg_iov = &vectors[1], .msg_iovlen = 2}, 0);
    if (received < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : lose(transfer->peer, strerror(errno), err);
    return received > 0 ? received : lose(transfer->peer, "it was closed", err);
}

static void watch(struct jr_buffer *watched, int fd, short events)
{
    jr_buffer_append(watched, &(struct pollfd){.fd = fd, .events = events}, sizeof(struct pollfd));
}

static void sleep_on_sockets(const struct jr_transfer *transfers, int count, double seconds)
{
    static struct jr_buffer watched;
    watched.length = 0;
    bool expects_peer = false;
    for (const struct jr_transfer *transfer = transfers; transfer < transfers + count; transfer++) {
        const struct connection *connection =
            connection_of(transfer->peer, transfer->lane, transfer->is_send);
        expects_peer |= !connection->is_open;
        if (connection->is_open && !jr_transfer_is_done(transfer))
            watch(&watched, connection->fd, transfer->is_send ? POLLOUT : POLLIN);
    }
    for (size_t i = 0; expects_peer && i < MOST_STRANGERS; i++) {
        if (strangers[i].connection.is_open)
            watch(&watched, strangers[i].connection.fd, POLLIN);
    }
    if (expects_peer)
        watch(&watched, listener, POLLIN);
    struct timespec timeout = jr_timespec(seconds);
    ppoll((struct pollfd *)watched.data, watched.length / sizeof(struct pollfd), &timeout, NULL);
}

/* Or a recv would wait for the rest of the message. */
static void abandon(struct jr_transfer *transfer)
{
    if (transfer->is_send && transfer->lane == JR_PAIR_LANE)
        shutdown(connection_of(transfer->peer, transfer->lane, true)->fd, SHUT_WR);
}

void jr_tcp_start(int fd)
{
    static const struct jr_transport transport = {
        .advance = advance, .sleep = sleep_on_sockets, .abandon = abandon};
    listener = fd;
    jr_transport = &transport;
}
