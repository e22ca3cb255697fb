\echo Use "ALTER EXTENSION pipeline_ext UPDATE" to load this file. \quit
