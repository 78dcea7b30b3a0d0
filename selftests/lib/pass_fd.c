// SPDX-License-Identifier: GPL-2.0
#include <sys/socket.h>

#include "pass_fd.h"
#include "util.h"

static int transfer(int socket, int fd, bool sending)
{
	struct {
		struct cmsghdr header;
		int fd;
	} control = { { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS }, fd };
	char byte = 0;
	struct msghdr message = {
		.msg_iov = &(struct iovec) { &byte, 1 },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	MUST(sending ? sendmsg(socket, &message, 0) : recvmsg(socket, &message, 0));
	return control.fd;
}

void send_fd(int socket, int fd)
{
	transfer(socket, fd, true);
}

int receive_fd(int socket)
{
	return MUST(transfer(socket, -1, false));
}
