// SPDX-License-Identifier: BSD-3-Clause
#include "export/demangle.h"

#include <setjmp.h>
#include <string.h>

/* Or libiberty.h declares a basename() of its own. */
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

typedef int demangler(const char *mangled, int options, demangle_callbackref append, void *ctx);

struct sink {
	struct buf *out;
	size_t end;
	jmp_buf overflow;
};

/* Back references let a short symbol unfold to gigabytes, and libiberty has no other way out. */
static void append(const char *text, size_t len, void *ctx)
{
	struct sink *sink = ctx;

	if (sink->out->err || len > sink->end - sink->out->len)
		longjmp(sink->overflow, 1);
	buf_add(sink->out, text, len);
}

static bool run(demangler *fn, const char *mangled, struct sink *sink)
{
	if (setjmp(sink->overflow))
		return false;
	return fn(mangled, DMGL_NO_OPTS, append, sink);
}

const char *demangle(struct buf *out, const char *symbol, size_t limit)
{
	/* Rust's older names are valid C++ too. */
	static demangler *const demanglers[] = { rust_demangle_callback,
						 cplus_demangle_v3_callback };
	/* A version, or "@plt". */
	const char *suffix = strchrnul(symbol, '@');
	auto_free char *mangled = strndup(symbol, suffix - symbol);
	struct sink sink = { .out = out, .end = out->len + limit };

	for (size_t i = 0; mangled && i < ARRAY_SIZE(demanglers); i++) {
		if (run(demanglers[i], mangled, &sink) && out->len > sink.end - limit) {
			buf_printf(out, "%s", suffix);
			return buf_str(out);
		}
		out->len = sink.end - limit;
	}
	buf_printf(out, "%s", symbol);
	return buf_str(out);
}
