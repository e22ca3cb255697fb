# The program that reads Parquet files, if pkg-config finds Apache Arrow's libparquet.
PARQUET = src/plugins/parquet/pipeline_ext_parquet
PARQUET_OBJS = $(patsubst %.cpp,%.o,$(wildcard src/plugins/parquet/*.cpp))
PKG_CONFIG := $(or $(PKG_CONFIG),pkg-config)

ifeq ($(shell $(PKG_CONFIG) --exists parquet 2>/dev/null && echo yes),yes)

# It is no part of the server, so the server's compiler flags do not apply.
PARQUET_CXX := $(if $(call is_absent,$(CXX)),c++,$(CXX))
PARQUET_FLAGS := -std=c++20 -O2 -Wall -pthread $(COPT)
PARQUET_INCLUDES := -Isrc -idirafter '$(includedir_server)' \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags parquet))
PARQUET_LIBS := $(shell $(PKG_CONFIG) --libs parquet) \
	-Wl,-rpath,$(shell $(PKG_CONFIG) --variable=libdir parquet)

all: $(PARQUET)
install: install-parquet

$(PARQUET_OBJS): %.o: %.cpp $(wildcard src/plugins/parquet/*.h)
	$(PARQUET_CXX) $(PARQUET_FLAGS) $(PARQUET_INCLUDES) -c -o $@ $<

$(PARQUET): $(PARQUET_OBJS)
	$(PARQUET_CXX) $(PARQUET_FLAGS) -o $@ $^ $(PARQUET_LIBS)

install-parquet: $(PARQUET)
	$(MKDIR_P) '$(DESTDIR)$(pkglibdir)'
	$(INSTALL_PROGRAM) $< '$(DESTDIR)$(pkglibdir)/'

endif

uninstall: uninstall-parquet
clean: clean-parquet

uninstall-parquet:
	rm -f '$(DESTDIR)$(pkglibdir)/$(notdir $(PARQUET))'

clean-parquet:
	rm -f $(PARQUET) $(PARQUET_OBJS)

.PHONY: install-parquet uninstall-parquet clean-parquet
