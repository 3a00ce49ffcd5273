// SPDX-License-Identifier: BSD-3-Clause
/* One SVG file. It is complete as a picture; its script adds zoom, search and details. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "export/calltree.h"
#include "export/formats.h"

/* In pixels. flamegraph.js redraws the boxes by the same rules. */
#define WIDTH 1200
#define MARGIN 16
#define HEADER 72
#define ROW 19
#define PADDING 4
#define CHARACTER 7.25
#define LABEL_MIN 3

#define EMBED(symbol, path)                                                          \
	__asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n" \
		".popsection");                                                      \
	extern const char symbol[] __attribute__((visibility("hidden")))

EMBED(flamegraph_style, "user/export/flamegraph.css");
EMBED(flamegraph_script, "user/export/flamegraph.js");

enum family {
	FAMILY_PROGRAM,
	FAMILY_LIBRARY,
	FAMILY_JIT,
	FAMILY_KERNEL,
	FAMILY_OTHER,
};

static const struct {
	const char *name;
	int name_width;
	unsigned int hue, saturation, lightness;
} families[] = {
	[FAMILY_PROGRAM] = { "program", 51, 20, 92, 72 },
	[FAMILY_LIBRARY] = { "library", 39, 43, 90, 68 },
	[FAMILY_JIT] = { "JIT", 16, 135, 45, 70 },
	[FAMILY_KERNEL] = { "kernel", 38, 205, 72, 75 },
	[FAMILY_OTHER] = { NULL, 0, 220, 12, 85 },
};

struct canvas {
	const struct profile *profile;
	struct calltree tree;
	struct buf *out;
	struct buf escaped;
	uint64_t total, min_width;
	unsigned int nr_rows;
	bool shows[FAMILY_OTHER + 1];
};

static void canvas_release(struct canvas *canvas)
{
	calltree_release(&canvas->tree);
	buf_release(&canvas->escaped);
}

static size_t count_characters(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += (*text & 0xc0) != 0x80;
	return count;
}

/* Appends @text for an element or an attribute, shortened to @limit characters. */
static void add_text(struct canvas *canvas, const char *text, size_t limit)
{
	size_t len, count;
	uint32_t code;
	bool fits;

	canvas->escaped.len = 0;
	text_escape(&canvas->escaped, text);
	text = buf_str(&canvas->escaped);
	fits = count_characters(text) <= limit;
	for (count = !fits; count < limit && (len = text_decode(text, &code));
	     count++, text += len) {
		if (code == '<' || code == '>' || code == '&' || code == '"')
			buf_printf(canvas->out, "&#%u;", code);
		else if (code == 0xfffe || code == 0xffff) /* XML forbids them in any form */
			buf_printf(canvas->out, "\ufffd");
		else
			buf_add(canvas->out, text, len);
	}
	if (!fits)
		buf_printf(canvas->out, "…");
}

static enum family family_of(const struct profile_binary *binary)
{
	switch (binary ? binary->kind : CODE_UNKNOWN) {
	case CODE_FILE:
	case CODE_VDSO:
		return profile_is_program(binary) ? FAMILY_PROGRAM : FAMILY_LIBRARY;
	case CODE_JIT:
		return FAMILY_JIT;
	case CODE_UNKNOWN:
		return FAMILY_OTHER;
	default:
		return FAMILY_KERNEL;
	}
}

/* A function has the same shade wherever it appears. */
static void add_fill(struct canvas *canvas, enum family family, const char *name)
{
	uint64_t shade = name ? hash_bytes(name, strlen(name), 0) >> 16 : 0;
	int hue = name ? (int)(shade % 13) - 6 : 0,
	    lightness = name ? (int)(shade / 13 % 9) - 3 : 0;

	buf_printf(canvas->out, " fill=\"hsl(%d,%u%%,%d%%)\"", (int)families[family].hue + hue,
		   families[family].saturation, (int)families[family].lightness + lightness);
}

/* The script reads these lines back: name, figures, binary, id. */
static void add_details(struct canvas *canvas, const struct calltree_node *node)
{
	struct buf *out = canvas->out;

	buf_printf(out, "<title>");
	add_text(canvas, node->name, SIZE_MAX);
	buf_printf(out, "\n%.2f%%, %" PRIu64 " sample%s", 100.0 * node->width / canvas->total,
		   node->count, node->count == 1 ? "" : "s");
	if (node->own_count)
		buf_printf(out, ", %" PRIu64 " in its own code", node->own_count);
	if (node->binary) {
		buf_printf(out, "\n");
		add_text(canvas, node->binary->path, SIZE_MAX);
		buf_printf(out, "\n%s%s", node->binary->id.size ? "build id " : "no build id",
			   build_id_hex(&node->binary->id));
	}
	buf_printf(out, "</title>");
}

static void add_box(struct canvas *canvas, const struct calltree_node *node)
{
	double scale = (double)(WIDTH - 2 * MARGIN) / canvas->total;
	double x = MARGIN + node->start * scale, width = node->width * scale;
	unsigned int y = HEADER + (canvas->nr_rows - 1 - node->depth) * ROW;
	double room = (width - 2 * PADDING) / CHARACTER;
	struct buf *out = canvas->out;

	buf_printf(out, "<g data-box=\"%u %" PRIu64 " %" PRIu64 "\">", node->depth, node->start,
		   node->width);
	add_details(canvas, node);
	buf_printf(out, "<rect x=\"%.1f\" y=\"%u\" width=\"%.2f\" height=\"%d\" rx=\"2\"", x, y,
		   width > 2 ? width - 1 : width / 2, ROW - 1);
	add_fill(canvas, family_of(node->binary), node->name);
	buf_printf(out, "/><text x=\"%.1f\" y=\"%u\">", x + PADDING, y + ROW - 6);
	if (room >= LABEL_MIN)
		add_text(canvas, node->name, room);
	buf_printf(out, "</text></g>\n");
}

static void choose_boxes(struct canvas *canvas)
{
	for (canvas->min_width = canvas->total / FLAMEGRAPH_RESOLUTION ?: 1;;
	     canvas->min_width *= 2) {
		size_t count = 0;

		calltree_for_each(node, &canvas->tree)
			count += node->width >= canvas->min_width;
		if (count <= FLAMEGRAPH_BOXES_MAX)
			break;
	}
	calltree_for_each(node, &canvas->tree) {
		if (node->width < canvas->min_width)
			continue;
		canvas->nr_rows = node->depth + 1;
		canvas->shows[family_of(node->binary)] = true;
	}
}

static void add_legend(struct canvas *canvas)
{
	const int mark = 11, gap = 5;
	int x = 0;

	buf_printf(canvas->out, "<g id=\"legend\" transform=\"translate(%d)\">", WIDTH - MARGIN);
	for (enum family family = FAMILY_OTHER; family--;) {
		if (!canvas->shows[family])
			continue;
		x -= mark + gap + families[family].name_width;
		buf_printf(canvas->out,
			   "<rect x=\"%d\" y=\"44\" width=\"%d\" height=\"%d\" rx=\"2\"", x, mark,
			   mark);
		add_fill(canvas, family, NULL);
		buf_printf(canvas->out, "/><text x=\"%d\" y=\"54\">%s</text>", x + mark + gap,
			   families[family].name);
		x -= 3 * gap;
	}
	buf_printf(canvas->out, "</g>\n");
}

static void add_header(struct canvas *canvas, const char *title)
{
	const struct profile *profile = canvas->profile;
	struct buf *out = canvas->out;

	buf_printf(out, "<g id=\"header\"><rect class=\"paper\" width=\"100%%\" height=\"%d\"/>\n",
		   HEADER - 6);
	buf_printf(out, "<text id=\"title\" x=\"%d\" y=\"32\">", MARGIN);
	add_text(canvas, title ?: "Flame graph", 70);
	buf_printf(out, "</text>\n<text id=\"summary\" x=\"%d\" y=\"54\">%" PRIu64 " sample%s of ",
		   MARGIN, profile->event->count, profile->event->count == 1 ? "" : "s");
	add_text(canvas, profile->event->name, 50);
	if (profile->nr_recordings > 1)
		buf_printf(out, " from %u recordings", profile->nr_recordings);
	else if (profile->duration_ns)
		buf_printf(out, " in %.2f s", (double)profile->duration_ns / NSEC_PER_SEC);
	buf_printf(out, "</text>\n");
	add_legend(canvas);
	buf_printf(out, "</g>\n");
}

int export_flamegraph(const struct profile *profile, const struct export_opts *opts,
		      struct buf *out)
{
	auto_with(canvas_release) struct canvas canvas = {
		.profile = profile,
		.out = out,
		.total = profile->event->period ?: profile->event->count,
	};
	int err = calltree_build(&canvas.tree, profile);
	unsigned int height;

	if (err)
		return err;
	choose_boxes(&canvas);
	height = HEADER + canvas.nr_rows * ROW + MARGIN;
	buf_printf(out,
		   "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		   "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\""
		   " viewBox=\"0 0 %d %u\">\n<style><![CDATA[\n%s]]></style>\n"
		   "<rect class=\"paper\" width=\"100%%\" height=\"100%%\"/>\n<g id=\"boxes\">\n",
		   WIDTH, height, WIDTH, height, flamegraph_style);
	calltree_for_each(node, &canvas.tree) {
		if (node->width >= canvas.min_width)
			add_box(&canvas, node);
	}
	buf_printf(out, "</g>\n");
	add_header(&canvas, opts->title);
	buf_printf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flamegraph_script);
	return out->err ?: canvas.escaped.err;
}
