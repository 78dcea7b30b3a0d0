// SPDX-License-Identifier: GPL-2.0
/*
 * A user can hold a pipe's mutex without end: splice() keeps it while a socket is full, and
 * read() during a page fault. fifo_open(), pipe_write() and pipe_release() all wait for it,
 * and not killably. So we share the user's file instead of opening one, add buffers as
 * splice() does, under mutex_trylock(), and leave the last fput() to a worker.
 */
#include <linux/file.h>
#include <linux/magic.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/pipe_fs_i.h>
#include <linux/poll.h>
#include <linux/slab.h>
#include <linux/splice.h>
#include <linux/workqueue.h>

#include "../gfp.h"
#include "pipe.h"

#define CLOSE_RETRY_JIFFIES	DIV_ROUND_UP(HZ, 20)

/**
 * struct spt_pipe - a writer of a pipe; holds the module
 * @file: the user's writing end
 * @last: the page of our newest buffer, or NULL. Our reference keeps anybody else from getting
 *	that page, so a buffer that points to it is ours to extend.
 * @used: how much of @last has been written
 * @next: the page for the next buffer, or NULL
 * @close: frees all this
 */
struct spt_pipe {
	struct file *file;
	struct page *last;
	size_t used;
	struct page *next;
	struct delayed_work close;
};

/* Our own, so that a worker that has to wait delays nothing but other pipes' closing. */
static struct workqueue_struct *close_queue __ro_after_init;

/*
 * Is @file the writing end of an anonymous pipe? A notification pipe is refused, since the mutex
 * does not protect its ring.
 */
bool spt_pipe_is_writable(const struct file *file)
{
	if (file_inode(file)->i_sb->s_magic != PIPEFS_MAGIC || !(file->f_mode & FMODE_WRITE))
		return false;
#ifdef CONFIG_WATCH_QUEUE
	if (file_inode(file)->i_pipe->watch_queue)
		return false;
#endif
	return true;
}

static void spt_pipe_close_work(struct work_struct *work)
{
	struct spt_pipe *pipe = container_of(to_delayed_work(work), struct spt_pipe, close);

	if (mutex_is_locked(&file_inode(pipe->file)->i_pipe->mutex)) {
		queue_delayed_work(close_queue, &pipe->close, CLOSE_RETRY_JIFFIES);
		return;
	}
	/* It may be locked again by now. fput() would then block delayed_fput() for everybody. */
	__fput_sync(pipe->file);
	kfree(pipe);
	module_put(THIS_MODULE);
}

/* Takes a reference to @file, which spt_pipe_is_writable() has accepted. May sleep. */
struct spt_pipe *spt_pipe_open(struct file *file)
{
	struct spt_pipe *pipe = kzalloc(sizeof(*pipe), GFP_KERNEL_ACCOUNT);

	if (!pipe)
		return NULL;
	__module_get(THIS_MODULE);
	pipe->file = get_file(file);
	INIT_DELAYED_WORK(&pipe->close, spt_pipe_close_work);
	return pipe;
}

static bool extend_last_buffer(struct spt_pipe *pipe, struct pipe_inode_info *info,
			       const void *bytes, size_t size)
{
	struct pipe_buffer *buf = &info->bufs[(info->head - 1) & (info->ring_size - 1)];

	/* tee() and splice() can make a buffer that has only the first part of the page. */
	if (pipe_empty(info->head, info->tail) || buf->page != pipe->last ||
	    buf->offset + buf->len != pipe->used || pipe->used + size > PAGE_SIZE)
		return false;
	memcpy(page_address(pipe->last) + pipe->used, bytes, size);
	pipe->used += size;
	buf->len += size;
	return true;
}

static bool add_buffer(struct spt_pipe *pipe, struct pipe_inode_info *info, const void *bytes,
		       size_t size)
{
	/* A buffer can outlive the module, so its operations are the kernel's. */
	struct pipe_buffer buf = { .page = pipe->next, .len = size, .ops = &nosteal_pipe_buf_ops };

	memcpy(page_address(pipe->next), bytes, size);
	/* add_to_pipe() consumes this reference even if it fails. */
	get_page(pipe->next);
	if (add_to_pipe(info, &buf) < 0)
		return false;
	if (pipe->last)
		put_page(pipe->last);
	pipe->last = pipe->next;
	pipe->used = size;
	pipe->next = NULL;
	return true;
}

/**
 * spt_pipe_write() - write to a pipe, all or nothing
 * @pipe: of which the caller is the only user at present
 * @bytes: what to write
 * @size: at most PAGE_SIZE
 *
 * The active memory cgroup pays for the pages. Unlike pipe_write(), this never calls the OOM
 * killer there, and never sends SIGPIPE.
 *
 * Context: Process context. May sleep, but only to allocate.
 * Return: 0; -EBUSY if the pipe is locked; -ENOSPC if it is full or has no reader; or -ENOMEM.
 */
int spt_pipe_write(struct spt_pipe *pipe, const void *bytes, size_t size)
{
	struct pipe_inode_info *info = file_inode(pipe->file)->i_pipe;
	bool written;

	if (!pipe->next)
		pipe->next = alloc_page(SPT_GFP);
	if (!pipe->next)
		return -ENOMEM;
	if (!mutex_trylock(&info->mutex))
		return -EBUSY;
	written = info->readers && (extend_last_buffer(pipe, info, bytes, size) ||
				    add_buffer(pipe, info, bytes, size));
	mutex_unlock(&info->mutex);
	if (!written)
		return -ENOSPC;

	wake_up_interruptible_poll(&info->rd_wait, EPOLLIN | EPOLLRDNORM);
	kill_fasync(&info->fasync_readers, SIGIO, POLL_IN);
	return 0;
}

/* Does not sleep. A worker drops the file once the pipe is not locked. */
void spt_pipe_close(struct spt_pipe *pipe)
{
	if (pipe->last)
		put_page(pipe->last);
	if (pipe->next)
		put_page(pipe->next);
	queue_delayed_work(close_queue, &pipe->close, 0);
}

int spt_pipes_init(void)
{
	close_queue = alloc_workqueue(KBUILD_MODNAME "_pipe", WQ_UNBOUND, 0);
	return close_queue ? 0 : -ENOMEM;
}

/* Each work holds the module, so this waits only for the last one to return. */
void spt_pipes_exit(void)
{
	destroy_workqueue(close_queue);
}
