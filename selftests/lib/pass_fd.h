/* SPDX-License-Identifier: GPL-2.0 */
/* Passing a descriptor over a UNIX socket. */
#ifndef SELFTESTS_PASS_FD_H
#define SELFTESTS_PASS_FD_H

void send_fd(int socket, int fd);
int receive_fd(int socket);

#endif
