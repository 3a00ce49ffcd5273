/* SPDX-License-Identifier: BSD-3-Clause */
/* SipHash-1-3: without the key, nobody can make two inputs collide. */
#pragma once

#include "base/util.h"

struct siphash_key {
	uint64_t words[2];
};

/* Returns 0 or a negative errno. */
int siphash_random_key(struct siphash_key *key);
uint64_t siphash(const struct siphash_key *key, const void *data, size_t len);
/* Replaces @key by the 128-bit hash of @data under it. A chain of these hashes a list of inputs. */
void siphash_absorb(struct siphash_key *key, const void *data, size_t len);
