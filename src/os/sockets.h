/* Stream sockets that never block. A failure is -1, with errno set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>

/* `address` is numeric; or "@NAME" for this machine's abstract namespace; or, to listen on every
 * address of both families, empty. */
int jr_socket_listen(const char *address, int port);

/* The connection is made once it can be written to. */
int jr_socket_connect(const char *address, int port);

int jr_socket_accept(int listener);

/* Writes the numeric form, with an IPv4 address as itself, and returns the port. */
int jr_socket_describe(const struct sockaddr *address, char *text, size_t size);

bool jr_socket_pass_descriptor(int socket, int fd);
int jr_socket_take_descriptor(int socket);
