"""The writer of the golden frames. It can break any rule on request, so it checks few.

`valid`, `invalid` and `updates` list the files. They build them from the messages of `frame`, the
dist tensors of `dist`, the patches of `patch` and the codecs of `encoders`.
"""
