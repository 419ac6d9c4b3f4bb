"""Containers: how to recognise the files of a format, find their records and tell damage."""
