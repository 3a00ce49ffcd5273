// SPDX-License-Identifier: BSD-3-Clause
/* A shared library. Its entry point is burn_NAME(), for those who map it by hand. */
#include "library.h"

const char library_name[] = QUOTE(NAME);
hop_fn PASTE(hop_, NAME);

void PASTE(hop_, NAME)(const struct hop *rest)
{
	rest->fn(rest + 1);
}
