# pg_pipeline, which is built if libpq and libyaml are there.
CLI = src/cli/pg_pipeline
CLI_OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/cli/*.c)))
CLI_CFLAGS := -I$(includedir) $(shell pkg-config --cflags yaml-0.1 2>/dev/null)
CLI_LIBS := -L$(libdir) -lpq $(or $(shell pkg-config --libs yaml-0.1 2>/dev/null),-lyaml)

ifeq ($(shell $(CC) $(CLI_CFLAGS) -E -include yaml.h -include libpq-fe.h -x c /dev/null >/dev/null 2>&1 && echo found),found)
all: $(CLI)
install: install-cli
else
all: no-cli
endif
uninstall: uninstall-cli
clean: clean-cli

$(CLI_OBJS): override CPPFLAGS += $(CLI_CFLAGS) -DPIPELINE_VERSION='"$(EXTENSION_VERSION)"'
$(CLI_OBJS): .build/target $(EXTENSION).control

$(CLI): $(CLI_OBJS)
	$(CC) $(CFLAGS) $^ $(LDFLAGS) $(LDFLAGS_EX) $(CLI_LIBS) -o $@

no-cli:
	@echo "pg_pipeline is not built: it needs the headers of libpq and libyaml (libpq-dev, libyaml-dev)" >&2

install-cli: $(CLI)
	$(MKDIR_P) '$(DESTDIR)$(bindir)'
	$(INSTALL_PROGRAM) $< '$(DESTDIR)$(bindir)/'

uninstall-cli:
	rm -f '$(DESTDIR)$(bindir)/$(notdir $(CLI))'

clean-cli:
	rm -f $(CLI) $(CLI_OBJS)

.PHONY: no-cli install-cli uninstall-cli clean-cli
