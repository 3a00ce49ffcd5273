// SPDX-License-Identifier: BSD-3-Clause
/*
 * usage: digest MS ALGORITHM
 * Works in the kernel module that provides a hash algorithm, under the algorithm's name.
 */
#include <linux/if_alg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "work.h"

static int hasher;

static void hash(void)
{
	static char data[1 << 12];

	must(write(hasher, data, sizeof(data)) > 0);
}

int main(int argc, char **argv)
{
	struct sockaddr_alg address = { .salg_family = AF_ALG, .salg_type = "hash" };
	int algorithm = socket(AF_ALG, SOCK_SEQPACKET, 0);

	must(argc == 3);
	snprintf((char *)address.salg_name, sizeof(address.salg_name), "%s", argv[2]);
	must(bind(algorithm, (struct sockaddr *)&address, sizeof(address)) == 0);
	/* Only some algorithms take a key. */
	setsockopt(algorithm, SOL_ALG, ALG_SET_KEY, "password", 8);
	hasher = accept(algorithm, NULL, NULL);
	work(argv[2], hash, number(argv[1]));
	return 0;
}
