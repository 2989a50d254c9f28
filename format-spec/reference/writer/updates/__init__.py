"""The golden files of updates. Each starts with two valid frames: a base, and an update of it.

`valid` lists the files that go on with the result. `invalid` lists the updates that are refused.
"""
