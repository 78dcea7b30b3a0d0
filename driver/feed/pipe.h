/* SPDX-License-Identifier: GPL-2.0 */
/* Writes to a user's pipe without ever waiting for that user. */
#ifndef SOFTPT_FEED_PIPE_H
#define SOFTPT_FEED_PIPE_H

#include <linux/fs.h>

struct spt_pipe;

int spt_pipes_init(void);
void spt_pipes_exit(void);
bool spt_pipe_is_writable(const struct file *file);
struct spt_pipe *spt_pipe_open(struct file *file);
int spt_pipe_write(struct spt_pipe *pipe, const void *bytes, size_t size);
void spt_pipe_close(struct spt_pipe *pipe);

#endif /* SOFTPT_FEED_PIPE_H */
