"""Mocks of the cloud services that have no usable emulator, and a proxy that records requests."""
