// SPDX-License-Identifier: GPL-2.0
/* The call tree as a flame graph: an SVG file, with a script to zoom and search it. */
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "util/text.h"

/* In pixels. */
#define WIDTH		1200
#define MARGIN		10
#define HEADING		56
#define ROW		17
#define CHAR_WIDTH	6.7	/* of 11 px monospace */
#define MIN_WIDTH	0.02	/* too thin to see until it is zoomed */
#define FIELD_WIDTH	240

asm(".pushsection .rodata\n"
".globl flame_script\n"
"flame_script:\n"
"	.incbin \"output/flame.js\"\n"
"	.byte 0\n"
".popsection");

static const char style[] =
	"g { cursor: pointer }\n"
	"g:hover rect { stroke: black }\n"
	".found rect { fill: #d9a0ff }\n"
	".caller { opacity: 0.6 }\n"
	".hidden { display: none }\n"
	"input { box-sizing: border-box; width: 100%; font: 12px monospace }\n";

static double pixels(const struct view *view, u64 cost)
{
	return (WIDTH - 2.0 * MARGIN) * cost / (view->profile->tree.root->total[view->measure] ?: 1);
}

static double width_of(const struct view *view, const struct node *node)
{
	return pixels(view, node->total[view->measure]);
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

static bool fits(const char *text, int room)
{
	return room > 0 && !text[prefix_size(text, room)];
}

/* Where there is no room for its namespaces, a function's own name says the most. */
static void put_label(FILE *out, const char *label, double x, int y, double width)
{
	int room = (width - 6) / CHAR_WIDTH;

	fprintf(out, "<text x=\"%.1f\" y=\"%d\">", x + 3, y + ROW - 5);
	if (!fits(label, room))
		label = name_proper(label);
	if (fits(label, room)) {
		put_xml(out, label, strlen(label));
	} else if (room >= 4) {
		put_xml(out, label, prefix_size(label, room - 2));
		fputs("..", out);
	}
	fputs("</text>", out);
}

/* A name keeps its colour from one graph to the next.  Commands are grey, inlined calls blue. */
static u32 colour(const struct node *node)
{
	u32 hash = 0;

	if (node->depth == 1)
		return 0xc8ccd4;
	for (const char *c = node->function->symbol; *c; c++)
		hash = (hash ^ (u8)*c) * 0x9e3779b1;
	if (node->function->inlined)
		return (130 + (hash >> 8) % 50) << 16 | (190 + (hash >> 16) % 30) << 8 | 240;
	return (235 + (hash >> 8) % 21) << 16 | (125 + (hash >> 16) % 100) << 8 |
	       (60 + (hash >> 24) % 50);
}

static void put_tooltip(const struct view *view, const struct node *node)
{
	const char *label = function_label(node->function);
	char *full_name = symbol_name(node->function->symbol, NAME_FULL);
	FILE *out = view->out;

	fputs("<title>", out);
	put_xml(out, label, strlen(label));
	fprintf(out, "\n%.1f%%, %s instructions", 100 * width_of(view, node) / (WIDTH - 2 * MARGIN),
		count_text(node->total[INSTRUCTIONS]).s);
	if (view->profile->timed)
		fprintf(out, ", %s", duration_text(node->total[TIME]).s);
	if (node->calls)
		fprintf(out, ", %s call%s", count_text(node->calls).s, node->calls > 1 ? "s" : "");
	if (strncmp(label, full_name, strlen(full_name))) {
		fputc('\n', out);
		put_xml(out, full_name, strlen(full_name));
	}
	fputs("</title>", out);
	free(full_name);
}

/* @start is the cost of all that lies to its left. */
static void put_box(const struct view *view, const struct node *node, u64 start, int y)
{
	const char *label = function_label(node->function), *proper = name_proper(label);
	double x = MARGIN + pixels(view, start), width = width_of(view, node);
	FILE *out = view->out;

	fprintf(out, "<g data-start=\"%llu\" data-cost=\"%llu", start, node->total[view->measure]);
	if (proper != label) {
		fputs("\" data-proper=\"", out);
		put_xml(out, proper, strlen(proper));
	}
	fputs("\">", out);
	put_tooltip(view, node);
	fprintf(out, "<rect x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" fill=\"#%06x\"/>", x, y,
		width > 2 ? width - 0.5 : width, ROW - 1, colour(node));
	put_label(out, label, x, y, width);
	fputs("</g>\n", out);
}

static void put_children(const struct view *view, const struct node *node, u64 start, int y)
{
	for (node = node->children; visible(view, node); node = node->sibling) {
		put_box(view, node, start, y);
		put_children(view, node, start, y + ROW);
		start += node->total[view->measure];
	}
}

static void put_heading(const struct view *view)
{
	u64 total = view->profile->tree.root->total[view->measure];
	FILE *out = view->out;
	int y = HEADING + ROW / 2;

	fprintf(out, "<text x=\"%d\" y=\"26\" font-size=\"15\">Flame graph of %s %s</text>\n", MARGIN,
		view->measure == TIME ? duration_text(total).s : count_text(total).s,
		view->measure == TIME ? "of traced time" : "instructions");
	fprintf(out, "<text id=\"note\" x=\"%d\" y=\"44\" fill=\"#555\">%s</text>\n", MARGIN,
		"Click a box to zoom in");
	fprintf(out, "<foreignObject x=\"%d\" y=\"10\" width=\"%d\" height=\"26\">",
		WIDTH - MARGIN - FIELD_WIDTH, FIELD_WIDTH);
	fputs("<input xmlns=\"http://www.w3.org/1999/xhtml\" id=\"search\" type=\"search\" ", out);
	fputs("placeholder=\"Search\" aria-label=\"Search\"/></foreignObject>\n", out);
	vector_each(line, &view->profile->missing) {
		fprintf(out, "<text x=\"%d\" y=\"%d\" fill=\"#c00\">Incomplete: ", MARGIN, y);
		put_xml(out, *line, strlen(*line));
		fputs("</text>\n", out);
		y += ROW;
	}
}

/* Callers are on top, so that the wide boxes are in view however deep the stacks go. */
void print_flame_graph(const struct view *view)
{
	int top = HEADING + view->profile->missing.len * ROW, height;
	FILE *out = view->out;

	height = top + deepest(view, view->profile->tree.root) * ROW + MARGIN;

	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", out);
	fprintf(out, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" ", WIDTH,
		height);
	fprintf(out, "viewBox=\"0 0 %d %d\" font-family=\"monospace\" font-size=\"11\" ", WIDTH,
		height);
	fprintf(out, "data-margin=\"%d\" data-char-width=\"%.1f\" data-cost=\"%llu\">\n", MARGIN,
		CHAR_WIDTH, view->profile->tree.root->total[view->measure]);
	fprintf(out, "<style>\n%s</style>\n", style);
	fputs("<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n", out);
	put_heading(view);
	put_children(view, view->profile->tree.root, 0, top);
	fprintf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_script);
}
