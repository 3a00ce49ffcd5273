# SPDX-License-Identifier: BSD-3-Clause
"""What the end-to-end tests stand on; docs/testing.md shows how to use it."""
