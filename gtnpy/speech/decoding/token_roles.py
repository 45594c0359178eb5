"""The columns of the decoder's table of tokens, and their values."""

# A token's symbols run from its FIRST_SYMBOL to the next row's. WAYS is the most ways to part it
# into words that are tried. The last is its label in a language model over tokens.
BEFORE, AFTER, KIND, IS_CAPITAL, FIRST_SYMBOL, WAYS, TOKEN_LABEL = range(7)
TOKEN_COLUMNS = 7

# BEFORE: whether a word can end just before the token. One that ATTACHES, such as a vowel mark,
# overrules the token before. One that is UNSPACED does not go on with an unknown word.
ATTACHES, JOINS, MAY_BEGIN, UNSPACED, BEGINS = range(5)
# AFTER: whether a word can end just after it. Only the delimiter PAUSES.
GOES_ON, MAY_END, ENDS, PAUSES = range(4)
# A state packs its last token with that AFTER, with whether its word has STALLED since, and with
# whether that word SHARES_A_TOKEN with the word before.
AFTER_MASK = 3
STALLED = 4
SHARES_A_TOKEN = 8
TOKEN_SHIFT = 4
# KIND. PUNCTUATION parts two words, or is inside one that the vocabulary has. A SIGN is punctuation
# that the language model has as a word.
LETTERS, SEPARATOR, PUNCTUATION, SIGN, UNUSED = range(5)
# TOKEN_LABEL, for a token that the model lacks, and for one that it passes over.
UNSEEN, UNSCORED = -1, -2
