# SPDX-License-Identifier: BSD-3-Clause

UNIT_TESTS := $(patsubst %.c,$(O)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(patsubst %.c,$(O)/%.o,$(wildcard tests/support/*.c))

$(O)/tests/%.o: USER_FLAGS += -Itests

$(UNIT_TESTS): %: %.o $(UNIT_SUPPORT) $(O)/rooms.a
	$(call say,LINK)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS) -lcmocka

.PHONY: test-unit
test-unit: $(UNIT_TESTS)
	$(Q)set -e; for test in $^; do $$test; done

-include $(UNIT_TESTS:=.d) $(UNIT_SUPPORT:.o=.d)
