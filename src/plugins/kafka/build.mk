# The module that links librdkafka.  read_kafka() loads it when it first connects.
KAFKA_MODULE = src/plugins/kafka/pipeline_ext_kafka$(DLSUFFIX)
KAFKA_OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/plugins/kafka/*.c)))
KAFKA_CFLAGS := $(shell pkg-config --cflags rdkafka 2>/dev/null)
KAFKA_LIBS := $(or $(shell pkg-config --libs rdkafka 2>/dev/null),-lrdkafka)

EXTRA_CLEAN += $(KAFKA_MODULE) $(KAFKA_OBJS) $(KAFKA_OBJS:.o=.d)

ifeq ($(shell $(CC) $(KAFKA_CFLAGS) -E src/plugins/kafka/library.h >/dev/null 2>&1 && echo found),found)
all: $(KAFKA_MODULE)
install: install-kafka

$(KAFKA_OBJS): override CFLAGS += $(CFLAGS_SL) $(CFLAGS_SL_MODULE)
$(KAFKA_OBJS): override CPPFLAGS += $(KAFKA_CFLAGS)

# After one of the core's objects, so that the headers which are made for those are there.
$(KAFKA_OBJS): .build/target | src/reader/kafka.o
-include $(wildcard src/plugins/kafka/*.d)

$(KAFKA_MODULE): $(KAFKA_OBJS)
	$(CC) $(CFLAGS) $(MODULE_LINK) -o $@ $^ $(LDFLAGS) $(LDFLAGS_SL) $(KAFKA_LIBS)

install-kafka: $(KAFKA_MODULE) installdirs
	$(INSTALL_SHLIB) $< '$(DESTDIR)$(pkglibdir)/'
endif

uninstall: uninstall-kafka
uninstall-kafka:
	rm -f '$(DESTDIR)$(pkglibdir)/$(notdir $(KAFKA_MODULE))'

.PHONY: install-kafka uninstall-kafka
