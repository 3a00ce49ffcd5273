/* SPDX-License-Identifier: BSD-3-Clause */
/* Work that may take long, and whose end nobody needs to see. */
#pragma once

#include "base/util.h"

/* Runs @fn on a detached thread that takes no signals. Returns whether that could be started. */
bool run_in_background(void *(*fn)(void *), void *arg);
