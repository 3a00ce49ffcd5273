// SPDX-License-Identifier: BSD-3-Clause
#include "base/siphash.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/random.h>

struct state {
	uint64_t v0, v1, v2, v3;
};

static inline uint64_t rotate(uint64_t x, int bits)
{
	return x << bits | x >> (64 - bits);
}

static inline void mix(struct state *s)
{
	s->v0 += s->v1;
	s->v2 += s->v3;
	s->v1 = rotate(s->v1, 13) ^ s->v0;
	s->v3 = rotate(s->v3, 16) ^ s->v2;
	s->v0 = rotate(s->v0, 32) + s->v3;
	s->v2 += s->v1;
	s->v1 = rotate(s->v1, 17) ^ s->v2;
	s->v3 = rotate(s->v3, 21) ^ s->v0;
	s->v2 = rotate(s->v2, 32);
}

static inline void add_word(struct state *s, uint64_t word)
{
	s->v3 ^= word;
	mix(s);
	s->v0 ^= word;
}

static struct state compress(const struct siphash_key *key, uint64_t tweak,
			     const unsigned char *data, size_t len)
{
	struct state s = {
		key->words[0] ^ 0x736f6d6570736575,
		key->words[1] ^ 0x646f72616e646f6d ^ tweak,
		key->words[0] ^ 0x6c7967656e657261,
		key->words[1] ^ 0x7465646279746573,
	};
	size_t whole = len - len % sizeof(uint64_t);
	uint64_t word;

	for (size_t at = 0; at < whole; at += sizeof(word)) {
		memcpy(&word, data + at, sizeof(word));
		add_word(&s, le64toh(word));
	}
	word = (uint64_t)len << 56;
	for (size_t at = whole; at < len; at++)
		word |= (uint64_t)data[at] << 8 * (at - whole);
	add_word(&s, word);
	return s;
}

static inline uint64_t squeeze(struct state *s)
{
	mix(s);
	mix(s);
	mix(s);
	return s->v0 ^ s->v1 ^ s->v2 ^ s->v3;
}

uint64_t siphash(const struct siphash_key *key, const void *data, size_t len)
{
	struct state s = compress(key, 0, data, len);

	s.v2 ^= 0xff;
	return squeeze(&s);
}

void siphash_absorb(struct siphash_key *key, const void *data, size_t len)
{
	struct state s = compress(key, 0xee, data, len);

	s.v2 ^= 0xee;
	key->words[0] = squeeze(&s);
	s.v1 ^= 0xdd;
	key->words[1] = squeeze(&s);
}

int siphash_random_key(struct siphash_key *key)
{
	/* Early in a boot, the other modes would wait for entropy. */
	return getrandom(key, sizeof(*key), GRND_INSECURE) < 0 ? -errno : 0;
}
