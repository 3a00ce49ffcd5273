// SPDX-License-Identifier: BSD-3-Clause
/* A library that calls back while the dynamic linker is binding one of its calls. */
void probe(void);
void call_lazily(void);

static void chosen(void)
{
}

__attribute__((used)) static void (*choose(void))(void)
{
	probe();
	return chosen;
}

void bound_lazily(void) __attribute__((ifunc("choose")));

void call_lazily(void)
{
	bound_lazily();
	__asm__ volatile("");
}
