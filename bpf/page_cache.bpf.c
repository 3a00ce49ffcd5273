// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "page_cache.h"

#include "xarray.h"

static __always_inline bool is_intact(const struct source *source)
{
	if (!source->folio)
		return true;
	return (u64)kread(folio, source->folio, mapping) == source->mapping &&
	       kread(folio, source->folio, index) == source->folio_index &&
	       kread_word(source->folio) >> bpf_core_enum_value(enum pageflags, PG_uptodate) & 1;
}

__noinline int source_intact(struct source *source)
{
	return source && is_intact(source);
}

__noinline u64 source_seek(struct source *source, u64 offset)
{
	u64 index = offset >> settings.page_shift;

	if (!source)
		return 0;
	if (!source->mapping)
		return source->data ? source->data + offset : 0;
	if (!source->folio || source->index != index) {
		if (!is_intact(source))
			return 0;
		source->folio = xa_load((u64)kread(address_space, source->mapping, i_pages.xa_head),
					index);
		source->folio_index = kread(folio, source->folio, index);
		source->index = index;
		/* No folio is larger than a huge page table's reach. */
		if (!source->folio || (index - source->folio_index) >> settings.page_shift ||
		    !is_intact(source)) {
			source->folio = 0;
			return 0;
		}
		source->data = (source->folio << page_scale()) + source->linear_offset +
			       ((index - source->folio_index) << settings.page_shift);
	}
	return source->data + (offset - (index << settings.page_shift));
}

__noinline int source_read(struct source *source, u64 offset, u64 len)
{
	u64 page_size = 1ULL << settings.page_shift;
	u64 first = page_size - (offset & (page_size - 1));
	u64 address = source_seek(source, offset);

	if (!source || !address)
		return false;
	first = at_most(first < len ? first : len, CHUNK_SIZE);
	if (bpf_probe_read_kernel(source->chunk, first, (void *)address))
		return false;
	if (first == len)
		return true;
	address = source_seek(source, offset + first);
	return address && !bpf_probe_read_kernel(source->chunk + first,
						 at_most(len - first, CHUNK_SIZE), (void *)address);
}
