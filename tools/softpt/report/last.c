// SPDX-License-Identifier: GPL-2.0
/* How a recording ends: the signal, and the call stack and last branches of its threads. */
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "selection.h"
#include "trail.h"
#include "util/options.h"
#include "util/text.h"
#include "victim.h"

#define CRASH_BRANCHES	10
#define MAX_BRANCHES	100000
#define MAX_THREADS	8

static size_t branches;		/* that were asked for, or 0 */
static DECLARE_VECTOR(struct binary *, lineless);

void last_choose(const char *count)
{
	branches = parse_number("--last", count, 1, MAX_BRANCHES);
}

void last_begin(const struct view *view)
{
	trails_begin(branches ?: CRASH_BRANCHES);
	if (view->end->tid == ENDING_OTHER_THREAD && !selection_is_made())
		victim_watch(view->end->pid);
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

static const char *scope_label(const struct scope *scope)
{
	return function_label(function_named(scope->symbol, strlen(scope->symbol)));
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
		struct source source = source_of(&line->spot);

		if (line->interrupted)
			fputs("      [a signal handler, or a call from outside the filters]\n", out);
		for (const struct scope *in = source.scope; in && in->outer; in = in->outer) {
			fprintf(out, "  #%-2d ", number++);
			print_place(out, scope_label(in), &line->spot, source.at, false);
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

static void print_trail(FILE *out, const struct trail *trail, bool crashed)
{
	const struct stack_lines *outermost = trail->abandoned.len ? &trail->abandoned : &trail->stack;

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
	else if (!selection_is_made())
		fprintf(out, "(For its last branches, give --last=N --tid=%d.)\n", trail->tid);
	vector_each(branch, &trail->branches)
		print_branch(out, branch);
	fputc('\n', out);
}

static const struct trail *find_victim(const struct process_end *end, const struct trails *trails)
{
	int tid = end->tid == ENDING_OTHER_THREAD ? victim_tid() : end->tid;

	vector_each(trail, trails)
		if ((*trail)->tid == tid && end->fate == FATE_KILLED && !selection_is_made())
			return *trail;
	return NULL;
}

/* Unless branches were asked for, one thread is shown, and only if the process was killed. */
void print_last(const struct view *view)
{
	const struct process_end *end = view->end;
	struct trails trails = trails_finish();
	const struct trail *victim = find_victim(end, &trails);
	size_t shown = !!victim, most = branches ? MAX_THREADS : 1;
	char *text = ending_text(end);

	if (end->fate != FATE_UNRECORDED)
		fprintf(view->out, "Process %d %s.\n\n", end->pid, text);
	free(text);
	if (victim)
		print_trail(view->out, victim, true);
	vector_each(trail, &trails) {
		if (shown < most && *trail != victim && (branches || (*trail)->pid == end->pid)) {
			print_trail(view->out, *trail, false);
			shown++;
		}
	}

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
