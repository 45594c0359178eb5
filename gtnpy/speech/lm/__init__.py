"""Back-off n-gram language models.

`ngram.py` is the way in. A model is a `Vocabulary` and a `Trie`, whose layout `ngram_kernels.py`
describes. It comes from an ARPA file, a mapped file, a text or a mixture of two others.
"""
