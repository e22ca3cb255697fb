/*
 * library.h
 *	  librdkafka, if it is new enough.  build.mk leaves Kafka out unless this compiles.
 */
#include <librdkafka/rdkafka.h>

/* Older ones end a batch past an open transaction, or stumble over an aborted one. */
#if RD_KAFKA_VERSION < 0x01090000
#error "librdkafka 1.9 or later is required"
#endif
