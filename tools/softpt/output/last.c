// SPDX-License-Identifier: GPL-2.0
/* How a recording ends: the signal, and the call stack and last branches of its threads. */
#include <stdlib.h>
#include <string.h>

#include "analysis/signalled.h"
#include "analysis/trail.h"
#include "image/ownership.h"
#include "output.h"
#include "util/options.h"
#include "util/text.h"

#define CRASH_BRANCHES	10
#define MAX_BRANCHES	100000
#define MAX_THREADS	8

static size_t branches;		/* that were asked for, or 0 */
static DECLARE_VECTOR(struct binary *, lineless);
static DECLARE_VECTOR(struct crash, deaths);	/* those that are shown, the earliest first */
static size_t more_deaths;
static bool my_code;		/* of a library's frames, only the innermost of all is shown */
static struct signalled_thread signalled;
static struct trails trails;

void last_choose(const char *count)
{
	branches = parse_number("--last", count, 1, MAX_BRANCHES);
}

static int earliest_first(const void *a, const void *b)
{
	return compare_u64(((const struct crash *)a)->ns, ((const struct crash *)b)->ns);
}

/* The driver announces no signal that dumps no core, and older recordings have none at all. */
static void list_deaths(const struct view *view)
{
	const struct process_end *end = &view->recording->end;
	size_t kept = 0;

	vector_each(crash, &view->recording->crashes)
		*vector_push(&deaths) = *crash;
	vector_sort(&deaths, earliest_first);
	vector_each(death, &deaths)
		if (kept < MAX_CRASHES_SHOWN || death->end.pid == end->pid)
			deaths.at[kept++] = *death;
	more_deaths = deaths.len - kept;
	deaths.len = kept;
	if (end->state != PROCESS_KILLED || crashes_find(&view->recording->crashes, end->pid))
		return;
	*vector_push(&deaths) = (struct crash){
		.end = *end, .ns = ~0ULL, .announced = view->recording->crashes.announced };
	if (end->tid == ENDING_OTHER_THREAD && !selection_is_made(view->selection))
		signalled_thread_find(&signalled, view->recording, end->pid);
}

void last_begin(const struct view *view)
{
	my_code = view->my_code;
	list_deaths(view);
	vector_each(death, &deaths)
		trails_follow(&trails, death->end.pid,
			      view->recording->crashes.announced - death->announced);
	trails_begin(&trails, view->recording, branches ?: CRASH_BRANCHES);
}

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static struct source source_of(const struct spot *spot)
{
	struct source source = {};

	if (!spot->binary || !spot->binary->path)
		return source;
	source = binary_source(spot->binary, spot->offset);
	if (!binary_file(spot->binary) || source_available(binary_file(spot->binary)))
		return source;
	vector_each(known, &lineless)
		if (*known == spot->binary)
			return source;
	*vector_push(&lineless) = spot->binary;
	return source;
}

static const char *scope_label(const struct spot *spot, const struct scope *scope)
{
	return function_label(function_named(spot->function->owner, scope->symbol, SIZE_MAX));
}

/* As an oops has it, and scripts/faddr2line takes it. */
static void print_kernel_place(FILE *out, const struct spot *spot)
{
	const struct part *part = binary_part(spot->binary, spot->offset);
	char *symbol = printable(part->symbol), *owner = printable(spot->binary->name);

	fprintf(out, "%s+0x%llx %s", symbol, spot->offset - part->offset, owner);
	free(symbol);
	free(owner);
}

/* Where there is no line, gives what a disassembler needs. */
static void print_place(FILE *out, const char *name, const struct spot *spot,
			struct source_line at, bool brief)
{
	char *file;

	if (!spot->function) {
		fprintf(out, "0x%llx, where there is no code", spot->address);
		return;
	}
	name = name ?: function_label(spot->function);
	if (!spot->binary) {
		fputs(name, out);
		return;
	}
	if (spot->binary->kernel && !at.file) {
		print_kernel_place(out, spot);
		return;
	}
	file = printable(!at.file ? base_name(spot->binary->name) :
			 brief ? base_name(at.file) : at.file);
	if (at.file)
		fprintf(out, "%s at %s:%u", name, file, at.line);
	else if (!strncmp(name, file, strlen(file)) && name[strlen(file)] == '+')
		fprintf(out, "%s+%#llx", file, spot->offset);
	else
		fprintf(out, "%s at %s+%#llx", name, file, spot->offset);
	free(file);
}

static void print_stack(FILE *out, const struct stack_lines *lines)
{
	int number = 0;

	vector_each(line, lines) {
		struct source source;

		if (my_code && line != lines->at && line->spot.function &&
		    function_is_library(line->spot.function))
			continue;
		source = source_of(&line->spot);
		if (line->interrupted)
			fputs("      [a signal handler, or a call from outside the filters]\n", out);
		for (const struct scope *in = source.scope; in && in->outer; in = in->outer) {
			fprintf(out, "  #%-2d ", number++);
			print_place(out, scope_label(&line->spot, in), &line->spot, source.at, false);
			fputs(" (inlined)\n", out);
			source.at = in->called_at;
		}
		fprintf(out, "  #%-2d ", number++);
		print_place(out, NULL, &line->spot, source.at, false);
		fputs(line->replaced ? " (a tail call)\n" : "\n", out);
	}
	if (lines->deeper)
		fprintf(out, "  (and %s outer frames)\n", count_text(lines->deeper).s);
}

static void print_branch(FILE *out, const struct branch *branch)
{
	static const char *const kinds[] = {
		[BLOCK_CONDITIONAL] = "branch",
		[BLOCK_JUMP] = "jump",
		[BLOCK_CALL] = "call",
		[BLOCK_INDIRECT_JUMP] = "jump *",
		[BLOCK_INDIRECT_CALL] = "call *",
		[BLOCK_RETURN] = "return",
		[BLOCK_FAR_CALL] = "far call",
		[BLOCK_FAR_JUMP] = "far jump",
	};

	fprintf(out, "  %-7s ", kinds[branch->kind]);
	print_place(out, NULL, &branch->from, source_of(&branch->from).at, true);
	fputs(" -> ", out);
	print_place(out, NULL, &branch->to, source_of(&branch->to).at, true);
	if (branch->times > 1)
		fprintf(out, " (%s times)", count_text(branch->times).s);
	fputc('\n', out);
}

static void print_trail(const struct view *view, struct trail *trail, bool crashed)
{
	FILE *out = view->out;
	const struct stack_lines *outermost = trail->abandoned.len ? &trail->abandoned : &trail->stack;

	trail->shown = true;
	fprintf(out, "Thread %d (%s) %s:\n", trail->tid, function_label(trail->command),
		!crashed ? "was last seen in" :
		trail->lost ? "got the signal, but trace is missing after" : "got the signal in");
	print_stack(out, &trail->stack);
	if (!trail->stack.len)
		fputs("  [code outside the filters]\n", out);
	if (trail->abandoned.len) {
		fputs("It got there by a branch that fits none of its callers, from:\n", out);
		print_stack(out, &trail->abandoned);
	}
	if (outermost->len && !outermost->whole)
		fputs("  (The trace shows no further callers.)\n", out);
	if (trail->branches.len)
		fputs("Its last branches, oldest first:\n", out);
	else if (!selection_is_made(view->selection))
		fprintf(out, "(For its last branches, give --last=N --tid=%d.)\n", trail->tid);
	vector_each(branch, &trail->branches)
		print_branch(out, branch);
	fputc('\n', out);
}

/* Of the process that had this ID then: thread @tid, or if that is 0, the one that ran last. */
static struct trail *find_trail(const struct crash *death, int tid)
{
	vector_each(trail, &trails)
		if ((*trail)->pid == death->end.pid && (!tid || (*trail)->tid == tid) &&
		    (*trail)->first_ns <= death->ns)
			return *trail;
	return NULL;
}

/* Returns whether it has shown a thread. */
static bool print_death(const struct view *view, const struct crash *death)
{
	int tid = death->end.tid == ENDING_OTHER_THREAD ? signalled.tid : death->end.tid;
	struct trail *receiver = tid ? find_trail(death, tid) : NULL;
	struct trail *trail = receiver ?: find_trail(death, 0);
	char *text = crash_text(death);

	fprintf(view->out, "Process %d %s.\n\n", death->end.pid, text);
	free(text);
	if (!trail || selection_is_made(view->selection))
		return false;
	print_trail(view, trail, receiver);
	return true;
}

static bool has_died(int pid)
{
	vector_each(death, &deaths)
		if (death->end.pid == pid)
			return true;
	return false;
}

/* What the other threads of a crashed process were doing comes first. */
static size_t print_others(const struct view *view, size_t shown)
{
	const struct process_end *end = &view->recording->end;
	char *text = ending_text(end);

	for (int died = 1; died >= 0; died--) {
		if (!died && end->state != PROCESS_UNRECORDED && !has_died(end->pid))
			fprintf(view->out, "Process %d %s.\n\n", end->pid, text);
		vector_each(trail, &trails) {
			if (shown < MAX_THREADS && !(*trail)->shown &&
			    has_died((*trail)->pid) == died) {
				print_trail(view, *trail, false);
				shown++;
			}
		}
	}
	free(text);
	return shown;
}

/* Unless branches were asked for, it shows one thread of each process that was killed. */
void print_last(const struct view *view)
{
	size_t shown = 0;
	char *text;

	trails_finish(&trails);
	vector_each(death, &deaths)
		shown += print_death(view, death);
	if (more_deaths)
		fprintf(view->out, "(Later crashes not shown: %s.)\n\n", count_text(more_deaths).s);
	if (branches)
		shown = print_others(view, shown);

	if (shown < trails.len)
		fprintf(view->out, "(Threads not shown: %s; see %s.)\n",
			count_text(trails.len - shown).s, branches ? "--tid" : "--last");
	vector_each(binary, &lineless) {
		text = printable((*binary)->name);
		fprintf(view->out, "(%s has no source lines: build it with -g, or install its debug symbols.)\n",
			text);
		free(text);
	}
	if (branches)
		print_missing(view, "(Missing: ", ")");
	else if (shown < trails.len || lineless.len)
		fputc('\n', view->out);
}
