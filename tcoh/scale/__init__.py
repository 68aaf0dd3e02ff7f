"""Devices, hosts, buckets and signals: what a job needs beyond one process on one device."""
