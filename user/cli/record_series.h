/* SPDX-License-Identifier: BSD-3-Clause */
/* The flags that split a recording into files. These return what is wrong, or NULL. */
#pragma once

#include "bidcollect.h"

/* @value is that of --switch-output, and may be NULL. */
const char *set_switch_output(struct bidcollect_opts *opts, const char *value);
const char *set_switch_max_files(struct bidcollect_opts *opts, const char *value);
/* Once all flags are known. */
const char *check_series_flags(const struct bidcollect_opts *opts);
