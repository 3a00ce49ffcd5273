// SPDX-License-Identifier: BSD-3-Clause
/*
 * usage: load MS STEP...
 * Works in each library that is named and unloads it. All must come to lie at one address.
 * "touch FILE" and "await FILE" are steps too.
 */
#include "library.h"

static void *work_in(const char *path, long ms)
{
	struct library library = library_load(path);

	work(library.name, library.burn, ms);
	must(dlclose(library.handle) == 0);
	return library.burn;
}

int main(int argc, char **argv)
{
	void *first = NULL;

	for (char **step = argv + 2; *step; step++) {
		if (!strcmp(*step, "touch"))
			touch(*++step);
		else if (!strcmp(*step, "await"))
			await(*++step);
		else if (!first)
			first = work_in(*step, number(argv[1]));
		else
			must(work_in(*step, number(argv[1])) == first);
	}
	return 0;
}
