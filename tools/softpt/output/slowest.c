// SPDX-License-Identifier: GPL-2.0
/* --slowest: the percentiles of a function's calls, and what set the slowest apart. */
#include <stdlib.h>

#include "analysis/latency.h"
#include "analysis/own_calls.h"
#include "output.h"
#include "util/message.h"
#include "util/text.h"

#define SUMMARY_ROW	"%-12s %15s %15s %15s\n"
#define ROW		"%9s %9s %14s %14s %9s %9s  %*s%s\n"
#define NS_PER_S	1000000000ULL
/* A path is shown if it has this much of what the call took beyond the median. */
#define MIN_PERCENT	10

/* A path and all below it, in one call. */
struct sum {
	u64 total[MEASURES];
	u64 calls;
};

struct comparison {
	const struct view *view;
	struct sum *slow, *usual;	/* by the path's index */
};

static struct latency latency;

void slowest_choose(const char *name)
{
	latency.function.name = name;
}

void slowest_begin(const struct view *view)
{
	latency.measure = view->profile->timed ? view->measure : INSTRUCTIONS;
	latency_begin(&latency, view->recording);
	if (view->my_code)
		own_calls_filter(view->recording, &latency.observer, &latency.function);
}

static struct text time_text(const struct view *view, u64 ns)
{
	return view->profile->timed ? duration_text(ns) : (struct text){ "-" };
}

static void print_histograms(const struct view *view)
{
	const struct histogram *time = &latency.histograms[TIME];
	const struct histogram *count = &latency.histograms[INSTRUCTIONS];

	fprintf(view->out, "%s: %s call%s\n\n" SUMMARY_ROW,
		function_label(latency.paths.root->function), count_text(time->count).s,
		time->count == 1 ? "" : "s", "", "Median", "p99", "Maximum");
	fprintf(view->out, SUMMARY_ROW, "Time", time_text(view, histogram_percentile(time, 50)).s,
		time_text(view, histogram_percentile(time, 99)).s,
		time_text(view, histogram_percentile(time, 100)).s);
	fprintf(view->out, SUMMARY_ROW, "Instructions",
		count_text(histogram_percentile(count, 50)).s,
		count_text(histogram_percentile(count, 99)).s,
		count_text(histogram_percentile(count, 100)).s);
}

static const struct measured_call *median_call(void)
{
	u64 median = histogram_percentile(&latency.histograms[latency.measure], 50);
	const struct measured_call *best = latency.sampled.at;

	vector_each(call, &latency.sampled)
		if (llabs((s64)(call->total[latency.measure] - median)) <
		    llabs((s64)(best->total[latency.measure] - median)))
			best = call;
	return best;
}

static struct sum *add_up(const struct measured_call *call)
{
	struct sum *sums = zalloc((latency.paths.count + 1) * sizeof(*sums));

	vector_each(cost, &call->costs) {
		sums[cost->path->index].calls = cost->calls;
		for (const struct node *path = cost->path; path; path = path->parent)
			for (int measure = 0; measure < MEASURES; measure++)
				sums[path->index].total[measure] += cost->self[measure];
	}
	return sums;
}

static s64 excess(const struct comparison *both, const struct node *path)
{
	return both->slow[path->index].total[latency.measure] -
	       both->usual[path->index].total[latency.measure];
}

static int most_excess_first(const void *a, const void *b, void *both)
{
	s64 left = excess(both, *(struct node **)a), right = excess(both, *(struct node **)b);

	return (left < right) - (left > right);
}

static void print_path(struct comparison *both, const struct node *path)
{
	const struct sum *slow = &both->slow[path->index], *usual = &both->usual[path->index];
	s64 whole = excess(both, latency.paths.root);
	DECLARE_VECTOR(struct node *, causes) = {};
	const struct view *view = both->view;

	fprintf(view->out, ROW, time_text(view, slow->total[TIME]).s,
		usual->calls ? time_text(view, usual->total[TIME]).s : "-",
		count_text(slow->total[INSTRUCTIONS]).s,
		usual->calls ? count_text(usual->total[INSTRUCTIONS]).s : "-",
		count_text(slow->calls).s, usual->calls ? count_text(usual->calls).s : "-",
		2 * path->depth, "", function_label(path->function));
	if (path->depth == view->max_depth || !whole)
		return;
	for (struct node *child = path->children; child; child = child->sibling)
		if (excess(both, child) * 100.0 >= (double)whole * MIN_PERCENT)
			*vector_push(&causes) = child;
	if (causes.len)
		qsort_r(causes.at, causes.len, sizeof(*causes.at), most_excess_first, both);
	vector_each(cause, &causes)
		print_path(both, *cause);
	free(causes.at);
}

/* A call that is no slower than the median, as the only one is, is compared with nothing. */
static void print_call(const struct view *view, const struct measured_call *call,
		       const struct measured_call *median)
{
	bool slower = call->total[latency.measure] > median->total[latency.measure];
	struct comparison both = {
		view, add_up(call), add_up(slower ? median : &(struct measured_call){}) };
	FILE *out = view->out;
	u64 end_ns = max_u64(call->end_ns, call->start_ns + 1);

	fprintf(out, "\nSlowest %td: --tid=%d", call - latency.slowest.at + 1, call->tid);
	if (view->profile->timed)
		fprintf(out, " --time=%llu.%09llu,%llu.%09llu", call->start_ns / NS_PER_S,
			call->start_ns % NS_PER_S, end_ns / NS_PER_S, end_ns % NS_PER_S);
	fprintf(out, "\n" ROW, "Time", "Median", "Instructions", "Median", "Calls", "Median", 0, "",
		"Function");
	print_path(&both, latency.paths.root);
	free(both.slow);
	free(both.usual);
}

void print_slowest(const struct view *view)
{
	vector_each(line, &view->profile->missing)
		if (!latency.slowest.len)
			say("%s", *line);
	if (!latency.paths.root->function)
		wanted_never_ran(&latency.function, selection_cuts_trace(view->selection));
	if (!latency.slowest.len)
		die("no call of '%s' both begins and ends in the trace; for a snapshot, raise --buffer",
		    printable(latency.function.name));

	print_histograms(view);
	if (latency.overhead_ns)
		fprintf(view->out, "(Times leave out %s that softpt spent translating, or waiting for its recorder.)\n",
			duration_text(latency.overhead_ns).s);
	if (latency.partial)
		fprintf(view->out, "(Not counted: %s whose start or end is not in the trace.)\n",
			count_text(latency.partial).s);
	if (latency.too_many_paths)
		fputs("(Some deep or rare calls count as part of their callers.)\n", view->out);
	print_missing(view, "(Missing: ", ")");

	vector_each(call, &latency.slowest)
		print_call(view, call, median_call());
}
