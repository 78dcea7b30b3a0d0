// SPDX-License-Identifier: GPL-2.0
#include <dirent.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "procs.h"
#include "util/file.h"
#include "util/message.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

bool pids_have(const struct pids *pids, pid_t pid)
{
	vector_each(known, pids)
		if (*known == pid)
			return true;
	return false;
}

/* We are often a descendant of the shell that is asked for, or in its cgroup. */
static void add_process(struct pids *pids, pid_t pid)
{
	if (pid > 0 && pid != getpid() && !pids_have(pids, pid))
		*vector_push(pids) = pid;
}

/* NULL if it has gone. */
char *procs_name(pid_t tid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/comm", tid);
	return read_line(path);
}

static struct pids numbers_in(const char *path)
{
	struct pids numbers = {};
	DIR *dir = opendir(path);

	for (struct dirent *entry; dir && (entry = readdir(dir));)
		if (atoi(entry->d_name) > 0)
			*vector_push(&numbers) = atoi(entry->d_name);
	if (dir)
		closedir(dir);
	return numbers;
}

struct pids procs_threads(pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	return numbers_in(path);
}

/* 0 if it has gone.  Unlike stat, status escapes the name, which could hold anything. */
static pid_t parent_of(pid_t pid)
{
	char line[256];
	pid_t parent = 0;
	FILE *status;

	snprintf(line, sizeof(line), "/proc/%d/status", pid);
	status = fopen(line, "re");
	if (!status)
		return 0;
	while (fgets(line, sizeof(line), status) && sscanf(line, "PPid: %d", &parent) != 1)
		;
	fclose(status);
	return parent;
}

/* Found by their parents, because /proc/PID/task/TID/children skips some while others exit. */
void procs_add_descendants(struct pids *pids)
{
	struct pids all = numbers_in("/proc"), parents = {};

	vector_each(pid, &all)
		*vector_push(&parents) = parent_of(*pid);
	for (size_t i = 0; i < pids->len; i++)
		for (size_t j = 0; j < all.len; j++)
			if (parents.at[j] == pids->at[i])
				add_process(pids, all.at[j]);
	free(all.at);
	free(parents.at);
}

static FTS *open_tree(const char *path)
{
	char *const roots[] = { (char *)path, NULL };

	return must(fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL));
}

static FILE *open_members(const char *cgroup)
{
	char *path = format("%s/cgroup.procs", cgroup);
	FILE *members = fopen(path, "re");

	free(path);
	return members;
}

static bool is_cgroup(const char *path)
{
	FILE *members = open_members(path);

	if (members)
		fclose(members);
	return members;
}

static char *find_by_name(const char *name)
{
	FTS *tree = open_tree(CGROUP_ROOT);
	char *found = NULL;
	FTSENT *entry;

	while ((entry = fts_read(tree))) {
		if (entry->fts_info != FTS_D || strcmp(entry->fts_name, name))
			continue;
		if (found)
			die("both %s and %s have that name; give a path", found, entry->fts_path);
		found = must(strdup(entry->fts_path));
	}
	fts_close(tree);
	return found;
}

/* @given is a directory, a path as /proc/PID/cgroup has it, or the last name of only one. */
char *procs_find_cgroup(const char *given)
{
	char *path;

	if (!*given)
		die_usage("--cgroup needs a name or a path");
	if (is_cgroup(given))
		return must(strdup(given));
	path = format(CGROUP_ROOT "/%s", given + (*given == '/'));
	if (is_cgroup(path))
		return path;
	free(path);
	path = find_by_name(given);
	if (!path)
		die("there is no cgroup '%s'; /proc/PID/cgroup names that of a process", given);
	return path;
}

/* Visits the cgroup at @path, and all below it. */
void procs_each_cgroup(const char *path, void (*visit)(const char *path, void *context),
		       void *context)
{
	FTS *tree = open_tree(path);
	FTSENT *entry;

	while ((entry = fts_read(tree)))
		if (entry->fts_info == FTS_D)
			visit(entry->fts_path, context);
	fts_close(tree);
}

static void add_members(const char *cgroup, void *pids)
{
	FILE *members = open_members(cgroup);
	pid_t pid;

	if (!members)
		return;
	while (fscanf(members, "%d", &pid) == 1)
		add_process(pids, pid);
	fclose(members);
}

/* Includes the processes of the cgroups below it. */
void procs_add_cgroup(struct pids *pids, const char *path)
{
	procs_each_cgroup(path, add_members, pids);
}
