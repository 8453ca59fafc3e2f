"""The supervisor: one asyncio process, made of small duties that `wiring` puts together.

A duty's constructor only reads. With no supervisor running, the same duties answer a request that only looks, on a
store that drops what they write and without their background tasks.
"""
