// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "destination.h"
#include "util/alloc.h"
#include "util/message.h"

static char *draft, *target;

static void remove_draft(void)
{
	if (draft)
		unlink(draft);
}

static void end_by_signal(int number)
{
	remove_draft();
	signal(number, SIG_DFL);
	raise(number);
}

static bool same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static mode_t new_file_mode(void)
{
	mode_t mask = umask(0);

	umask(mask);
	return 0666 & ~mask;
}

/* In the target's directory, since rename() does not cross file systems. */
static FILE *open_draft(const char *path, mode_t mode)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ };
	char *name;
	int fd;

	target = realpath(path, NULL) ?: must(strdup(path));
	name = format("%.*s.softpt-XXXXXX", (int)(basename(target) - target), target);
	atexit(remove_draft);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		if (signal(signals[i], end_by_signal) == SIG_IGN)
			signal(signals[i], SIG_IGN);
	fd = mkostemp(name, O_CLOEXEC);
	if (fd < 0)
		return NULL;
	draft = name;
	fchmod(fd, mode);
	return fdopen(fd, "w");
}

/* Ends the command if writing @path would destroy the @recording. */
void destination_check(const char *path, const struct stat *recording)
{
	struct stat old;

	if (!stat(path, &old) && same_file(&old, recording))
		die("%s is the recording itself; choose another --output", path);
}

/* With no @path, it is the standard output. */
FILE *destination_open(const char *path, const struct stat *recording)
{
	struct stat old, standard;
	FILE *out;

	if (!path)
		return stdout;
	destination_check(path, recording);
	if (stat(path, &old))
		out = open_draft(path, new_file_mode());
	else if (!fstat(STDOUT_FILENO, &standard) && same_file(&old, &standard))
		out = stdout;
	else if (!S_ISREG(old.st_mode))
		out = fopen(path, "we");
	else
		out = access(path, W_OK) ? NULL : open_draft(path, old.st_mode & ACCESSPERMS);
	if (!out)
		die("cannot create %s: %m", path);
	return out;
}

void destination_commit(FILE *out, const char *path)
{
	if (fflush(out) || ferror(out) || (draft && (fclose(out) || rename(draft, target))))
		die("cannot write %s: %m", path ?: "the report");
	draft = NULL;
}
