// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "environment.h"
#include "util/alloc.h"
#include "util/message.h"
#include "workload.h"

/* With the statuses that a shell gives. */
static __noreturn void cannot_run(const char *name, int error)
{
	failure_status = error == ENOENT ? 127 : 126;
	die("cannot run '%s': %s", name, strerror(error));
}

/* Filters need the file's name before it runs. */
static char *search_path(const char *name)
{
	char *dirs, *rest, *path = NULL;
	struct stat status;

	if (strchr(name, '/'))
		return must(strdup(name));
	dirs = must(strdup(getenv("PATH") ?: "/bin:/usr/bin"));
	for (rest = dirs; rest;) {
		const char *dir = strsep(&rest, ":");

		free(path);
		path = format("%s/%s", *dir ? dir : ".", name);
		if (!stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK)) {
			free(dirs);
			return path;
		}
	}
	cannot_run(name, ENOENT);
}

/* In the child, so that the recorder keeps its own environment. */
static void change_environment(const struct settings *settings)
{
	if (settings->repeatable)
		environment_make_repeatable(settings->quiet);
	if (settings->runtime_names)
		environment_add_runtime_names();
}

void workload_prepare(struct workload *workload, const struct settings *settings)
{
	char **argv = settings->command;
	int ends[2], error;
	char go;

	workload->path = search_path(argv[0]);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		die("cannot make a socket pair: %m");
	workload->pid = fork();
	if (workload->pid < 0)
		die("cannot fork: %m");
	if (workload->pid) {
		close(ends[1]);
		workload->channel = ends[0];
		/* If our parent ignored it, the kernel would throw the exit status away. */
		signal(SIGCHLD, SIG_DFL);
		/* A child that has failed has printed why. */
		if (read(workload->channel, &go, 1) != 1)
			exit(failure_status);
		return;
	}

	close(ends[0]);
	change_environment(settings);
	send(ends[1], "", 1, MSG_NOSIGNAL);
	if (read(ends[1], &go, 1) == 1) {
		execvp(workload->path, argv);
		error = errno;
		send(ends[1], &error, sizeof(error), MSG_NOSIGNAL);
	}
	_exit(EXIT_FAILURE);
}

void workload_start(struct workload *workload)
{
	int error;

	send(workload->channel, "", 1, MSG_NOSIGNAL);
	if (read(workload->channel, &error, sizeof(error)) == sizeof(error))
		cannot_run(workload->path, error);
	close(workload->channel);
}

int workload_wait(struct workload *workload)
{
	int status;

	if (waitpid(workload->pid, &status, 0) < 0)
		die("cannot wait for '%s': %m", workload->path);
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
