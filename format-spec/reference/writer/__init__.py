"""The writer of the golden frames. It can break any rule on request, so it checks few.

`valid` and `invalid` list the files. They build them from the messages of `frame`, the dist
tensors of `dist` and the codecs of `encoders`.
"""
