/* SPDX-License-Identifier: BSD-3-Clause */
/* The reader's handling of events and features, from a file's header or a pipe's records. */
#pragma once

#include "perfdata/reader.h"

/* Leaves the input at the first record. */
int perfdata_read_header(struct perfdata_reader *reader, bool rewindable);
/* For a record, or its payload, of which perfdata_is_header_record() holds. */
int perfdata_read_header_record(struct perfdata_reader *reader,
				const struct perfdata_record *record);
