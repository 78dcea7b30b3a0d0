// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "flame.h"
#include "image/runtime_name.h"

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

static double pixels(const struct flame *flame, u64 cost)
{
	return (WIDTH - 2.0 * MARGIN) * cost / (flame->root->total[flame->measure] ?: 1);
}

static double width_of(const struct flame *flame, const struct node *node)
{
	return pixels(flame, node->total[flame->measure]);
}

static bool visible(const struct flame *flame, const struct node *node)
{
	return node && width_of(flame, node) >= MIN_WIDTH && node->depth <= flame->max_depth + 1;
}

static u32 deepest(const struct flame *flame, const struct node *node)
{
	u32 depth = node->depth;

	for (node = node->children; visible(flame, node); node = node->sibling)
		depth = max_u64(depth, deepest(flame, node));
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

/* Where there is no room for its namespaces or its file, a function's own name says the most. */
static char *proper_name(const char *label)
{
	struct runtime_name parsed;

	if (runtime_name_parse(label, &parsed) && parsed.name_len)
		return must(strndup(parsed.name, parsed.name_len));
	return must(strdup(name_proper(label)));
}

static void put_label(FILE *out, const char *label, const char *proper, double x, int y,
		      double width)
{
	int room = (width - 6) / CHAR_WIDTH;

	fprintf(out, "<text x=\"%.1f\" y=\"%d\">", x + 3, y + ROW - 5);
	if (!fits(label, room))
		label = proper;
	if (fits(label, room)) {
		put_xml(out, label, strlen(label));
	} else if (room >= 4) {
		put_xml(out, label, prefix_size(label, room - 2));
		fputs("..", out);
	}
	fputs("</text>", out);
}

static void put_tooltip(const struct flame *flame, const struct node *node)
{
	const char *label = function_label(node->function);
	char *full_name = symbol_name(node->function->symbol, NAME_FULL);
	FILE *out = flame->out;

	fputs("<title>", out);
	put_xml(out, label, strlen(label));
	fputc('\n', out);
	flame->put_figures(flame, node);
	if (strncmp(label, full_name, strlen(full_name))) {
		fputc('\n', out);
		put_xml(out, full_name, strlen(full_name));
	}
	fputs("</title>", out);
	free(full_name);
}

/* @start is the cost of all that lies to its left. */
static void put_box(const struct flame *flame, const struct node *node, u64 start, int y)
{
	const char *label = function_label(node->function);
	char *proper = proper_name(label);
	double x = MARGIN + pixels(flame, start), width = width_of(flame, node);
	FILE *out = flame->out;

	fprintf(out, "<g data-start=\"%llu\" data-cost=\"%llu", start, node->total[flame->measure]);
	if (strcmp(proper, label)) {
		fputs("\" data-proper=\"", out);
		put_xml(out, proper, strlen(proper));
	}
	fputs("\">", out);
	put_tooltip(flame, node);
	fprintf(out, "<rect x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" fill=\"#%06x\"/>", x, y,
		width > 2 ? width - 0.5 : width, ROW - 1, flame->colour(flame, node));
	put_label(out, label, proper, x, y, width);
	fputs("</g>\n", out);
	free(proper);
}

static void put_children(const struct flame *flame, const struct node *node, u64 start, int y)
{
	for (node = node->children; visible(flame, node); node = node->sibling) {
		put_box(flame, node, start, y);
		put_children(flame, node, start, y + ROW);
		start += node->total[flame->measure];
	}
}

static void put_heading(const struct flame *flame)
{
	FILE *out = flame->out;
	int y = HEADING + ROW / 2;

	fprintf(out, "<text x=\"%d\" y=\"26\" font-size=\"15\">", MARGIN);
	put_xml(out, flame->title, strlen(flame->title));
	fprintf(out, "</text>\n<text id=\"note\" x=\"%d\" y=\"44\" fill=\"#555\">", MARGIN);
	put_xml(out, flame->legend, strlen(flame->legend));
	fputs("Click a box to zoom in</text>\n", out);
	fprintf(out, "<foreignObject x=\"%d\" y=\"10\" width=\"%d\" height=\"26\">",
		WIDTH - MARGIN - FIELD_WIDTH, FIELD_WIDTH);
	fputs("<input xmlns=\"http://www.w3.org/1999/xhtml\" id=\"search\" type=\"search\" ", out);
	fputs("placeholder=\"Search\" aria-label=\"Search\"/></foreignObject>\n", out);
	vector_each(line, flame->warnings) {
		fprintf(out, "<text x=\"%d\" y=\"%d\" fill=\"#c00\">%s", MARGIN, y,
			flame->warning_lead);
		put_xml(out, *line, strlen(*line));
		fputs("</text>\n", out);
		y += ROW;
	}
}

/* Callers are on top, so that the wide boxes are in view however deep the stacks go. */
void flame_print(const struct flame *flame)
{
	int top = HEADING + flame->warnings->len * ROW, height;
	FILE *out = flame->out;

	height = top + deepest(flame, flame->root) * ROW + MARGIN;

	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", out);
	fprintf(out, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" ", WIDTH,
		height);
	fprintf(out, "viewBox=\"0 0 %d %d\" font-family=\"monospace\" font-size=\"11\" ", WIDTH,
		height);
	fprintf(out, "data-margin=\"%d\" data-char-width=\"%.1f\" data-cost=\"%llu\">\n", MARGIN,
		CHAR_WIDTH, flame->root->total[flame->measure]);
	fprintf(out, "<style>\n%s</style>\n", style);
	fputs("<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n", out);
	put_heading(flame);
	put_children(flame, flame->root, 0, top);
	fprintf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_script);
}
