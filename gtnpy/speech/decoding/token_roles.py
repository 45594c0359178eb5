"""The columns of the decoder's table of tokens, and their values."""

# A token's symbols run from its FIRST_SYMBOL to the next row's. The last is its label in a language
# model over tokens.
BEFORE, AFTER, KIND, IS_CAPITAL, FIRST_SYMBOL, TOKEN_LABEL = range(6)
TOKEN_COLUMNS = 6

# BEFORE: whether a word can end just before the token. One that ATTACHES, such as a vowel mark,
# overrules the token before. One that is UNSPACED does not go on with an unknown word.
ATTACHES, JOINS, MAY_BEGIN, UNSPACED, BEGINS = range(5)
# AFTER: whether a word can end just after it. Only the delimiter PAUSES.
GOES_ON, MAY_END, ENDS, PAUSES = range(4)
# A state packs its last token with that AFTER, and with whether its word has STALLED since.
AFTER_MASK = 3
STALLED = 4
TOKEN_SHIFT = 3
# KIND. PUNCTUATION parts two words, or is inside one that the vocabulary has. A SIGN is punctuation
# that the language model has as a word.
LETTERS, SEPARATOR, PUNCTUATION, SIGN, UNUSED = range(5)
# TOKEN_LABEL, for a token that the model lacks, and for one that it passes over.
UNSEEN, UNSCORED = -1, -2
