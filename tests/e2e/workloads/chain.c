// SPDX-License-Identifier: BSD-3-Clause
/*
 * usage: chain MS LIBRARY...
 * Works at the end of a call chain that passes through each library once.
 */
#include "library.h"

static long ms;

static void arrive(const struct hop *rest)
{
	work_here(ms);
}

int main(int argc, char **argv)
{
	struct hop hops[128] = { 0 };

	must(argc > 2 && argc < 128);
	ms = number(argv[1]);
	for (int i = 2; i < argc; i++)
		hops[i - 2].fn = library_load(argv[i]).hop;
	hops[argc - 2].fn = arrive;
	hops[0].fn(hops + 1);
	return 0;
}
