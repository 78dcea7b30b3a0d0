// SPDX-License-Identifier: GPL-2.0
/* The call tree as a flame graph: an SVG file with tooltips and no script. */
#include <string.h>

#include "output.h"
#include "util/text.h"

/* In pixels. */
#define WIDTH		1200
#define MARGIN		10
#define HEADING		44
#define ROW		17
#define CHAR_WIDTH	6.7	/* of 11 px monospace */
#define MIN_WIDTH	0.2

static double width_of(const struct view *view, const struct node *node)
{
	return (WIDTH - 2.0 * MARGIN) * node->total[view->measure] /
	       (tree_root.total[view->measure] ?: 1);
}

static bool visible(const struct view *view, const struct node *node)
{
	return node && width_of(view, node) >= MIN_WIDTH && node->depth - 1 <= view->max_depth;
}

static u32 deepest(const struct view *view, const struct node *node)
{
	u32 depth = node->depth;

	for (node = node->children; visible(view, node); node = node->sibling)
		depth = max_u64(depth, deepest(view, node));
	return depth;
}

/* The number of bytes in the first @chars characters of @text. */
static size_t prefix_size(const char *text, size_t chars)
{
	size_t size = 0;

	for (; text[size] && chars; chars--)
		do
			size++;
		while ((text[size] & 0xc0) == 0x80);
	return size;
}

static void put_xml(FILE *out, const char *text, size_t size)
{
	for (; size--; text++) {
		if (strchr("<>&\"'", *text))
			fprintf(out, "&#%d;", *text);
		else
			fputc(*text, out);
	}
}

static void put_label(FILE *out, const char *label, double x, int y, double width)
{
	int room = (width - 6) / CHAR_WIDTH;
	bool fits = room > 0 && !label[prefix_size(label, room)];

	if (!fits && room < 4)
		return;
	fprintf(out, "<text x=\"%.1f\" y=\"%d\">", x + 3, y + ROW - 5);
	put_xml(out, label, prefix_size(label, fits ? room : room - 2));
	fputs(fits ? "</text>" : "..</text>", out);
}

/* A name keeps its colour from one graph to the next.  Commands are grey. */
static u32 colour(const struct node *node)
{
	u32 hash = 0;

	if (node->depth == 1)
		return 0xc8ccd4;
	for (const char *c = node->function->symbol; *c; c++)
		hash = (hash ^ (u8)*c) * 0x9e3779b1;
	return (235 + (hash >> 8) % 21) << 16 | (125 + (hash >> 16) % 100) << 8 |
	       (60 + (hash >> 24) % 50);
}

static void put_box(const struct view *view, const struct node *node, double x, int y)
{
	const char *label = function_label(node->function);
	double width = width_of(view, node);
	FILE *out = view->out;

	fputs("<g><title>", out);
	put_xml(out, label, strlen(label));
	fprintf(out, "\n%.1f%%, %s instructions", 100 * width / (WIDTH - 2 * MARGIN),
		count_text(node->total[INSTRUCTIONS]).s);
	if (view->timed)
		fprintf(out, ", %s", duration_text(node->total[TIME]).s);
	if (node->calls)
		fprintf(out, ", %s call%s", count_text(node->calls).s, node->calls > 1 ? "s" : "");
	fprintf(out, "</title><rect x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" ", x, y,
		width > 2 ? width - 0.5 : width, ROW - 1);
	fprintf(out, "fill=\"#%06x\"/>", colour(node));
	put_label(out, label, x, y, width);
	fputs("</g>\n", out);
}

static void put_children(const struct view *view, const struct node *node, double x, int y)
{
	for (node = node->children; visible(view, node); node = node->sibling) {
		put_box(view, node, x, y);
		put_children(view, node, x, y - ROW);
		x += width_of(view, node);
	}
}

void print_flame_graph(const struct view *view)
{
	int height = HEADING + deepest(view, &tree_root) * ROW + MARGIN;
	u64 total = tree_root.total[view->measure];
	FILE *out = view->out;

	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", out);
	fprintf(out, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" ", WIDTH,
		height);
	fprintf(out, "viewBox=\"0 0 %d %d\" font-family=\"monospace\" font-size=\"11\">\n", WIDTH,
		height);
	fputs("<style>g:hover rect { stroke: black }</style>\n", out);
	fputs("<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n", out);
	fprintf(out, "<text x=\"%d\" y=\"26\" font-size=\"15\">Flame graph of %s %s</text>\n", MARGIN,
		view->measure == TIME ? duration_text(total).s : count_text(total).s,
		view->measure == TIME ? "of traced time" : "instructions");
	put_children(view, &tree_root, MARGIN, height - MARGIN - ROW);
	fputs("</svg>\n", out);
}
