// SPDX-License-Identifier: GPL-2.0
/*
 * threads COUNT SQL: each thread runs SQL in a database of its own, on the next CPU in turn.
 * Prints a hash of the rows, and then waits for the end of its input.
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_THREADS	64

static struct worker {
	pthread_t thread;
	unsigned long hash;
} workers[MAX_THREADS];

static pthread_barrier_t start;
static const char *sql;

static int hash_row(void *data, int columns, char **values, char **names)
{
	struct worker *worker = data;

	for (int i = 0; i < columns; i++)
		for (const char *c = values[i]; c && *c; c++)
			worker->hash = worker->hash * 31 + *c;
	return 0;
}

static void *work(void *data)
{
	struct worker *worker = data;
	cpu_set_t cpus;
	sqlite3 *db;

	CPU_ZERO(&cpus);
	CPU_SET((worker - workers) % sysconf(_SC_NPROCESSORS_ONLN), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		err(1, "sched_setaffinity");
	pthread_barrier_wait(&start);
	if (sqlite3_open(":memory:", &db) || sqlite3_exec(db, sql, hash_row, worker, NULL))
		errx(1, "%s", sqlite3_errmsg(db));
	sqlite3_close(db);
	return NULL;
}

int main(int argc, char **argv)
{
	int count = argc == 3 ? atoi(argv[1]) : 0;
	unsigned long sum = 0;

	if (count < 1 || count > MAX_THREADS)
		errx(2, "usage: threads COUNT SQL, with 1 to %d threads", MAX_THREADS);
	sql = argv[2];
	pthread_barrier_init(&start, NULL, count);
	for (int i = 0; i < count; i++)
		if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
			errx(1, "cannot create a thread");
	for (int i = 0; i < count; i++) {
		pthread_join(workers[i].thread, NULL);
		sum += workers[i].hash;
	}
	printf("%lu\n", sum);
	fflush(stdout);
	getchar();
	return 0;
}
