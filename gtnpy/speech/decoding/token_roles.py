"""The columns of the decoder's table of tokens, and their values."""

BEFORE = 0  # Whether a word can end just before the token.
AFTER = 1  # Whether a word can end just after it.
KIND = 2
IS_CAPITAL = 3
FIRST_SYMBOL = 4  # Its symbols run from here to the next row's FIRST_SYMBOL.
MAX_SPLITS = 5  # How many ways to part it into words are tried.
LM_LABEL = 6  # In a language model over tokens.
TOKEN_COLUMNS = 7

# Values of BEFORE.
ATTACHES = 0  # It never begins a word, whatever came before. A vowel mark is one.
JOINS = 1  # It begins a word only where the token before allows that.
MAY_BEGIN = 2
UNSPACED = 3  # It may begin a word, and does not go on with an unknown one.
BEGINS = 4

# Values of AFTER.
GOES_ON = 0
MAY_END = 1
ENDS = 2
PAUSES = 3  # It ends a word, and is the delimiter.

# Values of KIND.
LETTERS = 0
SEPARATOR = 1
PUNCTUATION = 2  # It parts two words, or is inside one that the vocabulary has.
SIGN = 3  # Punctuation that the language model has as a word.
UNUSED = 4

# Values of LM_LABEL that are not labels.
UNSEEN = -1  # The language model lacks the token.
UNSCORED = -2  # The language model passes over it.

# A state's `last_token` holds the token above TOKEN_SHIFT bits of flags.
AFTER_MASK = 3  # The AFTER of the last token that wrote something.
STALLED = 4  # The word in progress has passed over a likely token.
SHARES_A_TOKEN = 8  # The word in progress began inside a token.
TOKEN_SHIFT = 4
