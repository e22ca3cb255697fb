# The module that links librdkafka.  read_kafka() loads it when it first connects.
KAFKA_MODULE = src/plugins/kafka/pipeline_ext_kafka$(DLSUFFIX)
KAFKA_CFLAGS := $(shell pkg-config --cflags rdkafka 2>/dev/null)
KAFKA_LIBS := $(or $(shell pkg-config --libs rdkafka 2>/dev/null),-lrdkafka)

ifeq ($(shell $(CC) $(KAFKA_CFLAGS) -E -include librdkafka/rdkafka.h -x c /dev/null >/dev/null 2>&1 && echo found),found)
all: $(KAFKA_MODULE)
install: install-kafka
endif
uninstall: uninstall-kafka
clean: clean-kafka

src/plugins/kafka/client.o: override CFLAGS += $(CFLAGS_SL) $(CFLAGS_SL_MODULE) $(KAFKA_CFLAGS)
# It comes after a file of the core's, which brings the headers that some servers lack.
src/plugins/kafka/client.o: src/reader/kafka_client.h .build/target | $(firstword $(OBJS))

$(KAFKA_MODULE): src/plugins/kafka/client.o
	$(CC) $(CFLAGS) $< $(LDFLAGS) $(LDFLAGS_SL) $(KAFKA_LIBS) \
		$(if $(filter darwin,$(PORTNAME)),-bundle $(BE_DLLLIBS),-shared) -o $@

install-kafka: $(KAFKA_MODULE)
	$(MKDIR_P) '$(DESTDIR)$(pkglibdir)'
	$(INSTALL_SHLIB) $< '$(DESTDIR)$(pkglibdir)/'

uninstall-kafka:
	rm -f '$(DESTDIR)$(pkglibdir)/$(notdir $(KAFKA_MODULE))'

clean-kafka:
	rm -f $(KAFKA_MODULE) src/plugins/kafka/client.[od]

.PHONY: install-kafka uninstall-kafka clean-kafka
