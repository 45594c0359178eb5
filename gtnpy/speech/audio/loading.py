"""Loading a CTC model of transformers, without running any code from its repository."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from gtnpy.core.extras import require
from gtnpy.speech.text.numbers import language_of
from gtnpy.speech.text.tokens import Tokens

_MOST_CODES_SHOWN = 12
_TRAINING_ONLY = "masked_spec_embed"  # Many checkpoints lack it.


class Parts(NamedTuple):
    network: Any
    features: Any  # The feature extractor.
    tokens: Tokens


@contextlib.contextmanager
def _quietly(transformers: Any) -> Iterator[None]:
    """Its report on the weights is checked here, and its bars are only for a terminal."""
    logging = transformers.utils.logging
    verbosity = logging.get_verbosity()
    hides_bars = logging.is_progress_bar_enabled() and not (sys.stderr and sys.stderr.isatty())
    logging.set_verbosity_error()
    if hides_bars:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if hides_bars:
            logging.enable_progress_bar()


def _tokens(tokenizer: Any, config: Any) -> Tokens:
    """One for each of the model's outputs, of which the tokenizer may name more or fewer."""
    names = {number: name for name, number in tokenizer.get_vocab().items()}
    symbols = [names.get(number, f"<unused{number}>") for number in range(config.vocab_size)]
    # Most models use their padding as the blank.
    choices = (getattr(config, "blank_token_id", None), config.pad_token_id, tokenizer.pad_token_id)
    blank = next((each for each in choices if each is not None), len(symbols))
    return Tokens(symbols, blank=blank if blank < len(symbols) else None)


def _other_language(tokenizer: Any, language: str | None) -> str | None:
    """The model's code for a language, unless it has only one or has that one loaded already."""
    loaded = getattr(tokenizer, "target_lang", None)
    if language is None or loaded is None:
        return None
    codes = list(tokenizer.vocab)
    if language not in codes:
        wanted = language_of(language)
        alike = [code for code in codes if wanted and language_of(code) == wanted]
        if len(alike) != 1:
            shown = ", ".join((alike or codes)[:_MOST_CODES_SHOWN])
            raise ValueError(f"it has no language {language!r}; its codes include {shown}")
        (language,) = alike
    return None if language == loaded else language


def _load(transformers: Any, name: str, language: str | None) -> Parts:
    safely = {"trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(name, **safely)
    if type(config) not in transformers.MODEL_FOR_CTC_MAPPING:
        raise ValueError(f"it is a {config.model_type} model, which has no CTC output")
    # Only decoded phonemes are needed, so no phonemiser has to be installed.
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, do_phonemize=False, **safely)
    # Models such as MMS have an adapter and a vocabulary for each language.
    language = _other_language(tokenizer, language)
    network, report = transformers.AutoModelForCTC.from_pretrained(
        name, dtype="float32", output_loading_info=True, **safely
    )
    missing = [key for key in report["missing_keys"] if not key.endswith(_TRAINING_ONLY)]
    if missing:
        raise ValueError(f"it has no weights for {min(missing)}, so it was not trained with CTC")
    if language is not None:
        tokenizer.set_target_lang(language)
        network.load_adapter(language)
    features = transformers.AutoFeatureExtractor.from_pretrained(name, **safely)
    return Parts(network.eval(), features, _tokens(tokenizer, network.config))


def load_parts(name: str, language: str | None) -> Parts:
    require("torch", "audio")
    transformers = require("transformers", "audio")
    if os.path.isfile(name) or (not os.path.exists(name) and name.startswith((".", "~", os.sep))):
        raise ValueError(f"{name}: there is no such folder; give a model's folder or its name")
    try:
        with _quietly(transformers):
            return _load(transformers, name, language)
    except MemoryError:
        raise
    except Exception as error:  # Each library that reads a part of a model has errors of its own.
        reason = str(error).strip().partition("\n")[0]
        if "custom code" in reason:
            reason = "it needs code from its own repository, which gtnpy does not run"
        raise ValueError(f"{name}: this cannot be loaded as a CTC model: {reason}") from error


def rebuilt_network(config: Any, weights: dict[str, Any]) -> Any:
    """From NumPy's arrays. Torch cannot pickle the weight normalisation that wav2vec2 has."""
    torch = require("torch", "audio")
    transformers = require("transformers", "audio")
    network = transformers.AutoModelForCTC.from_config(config, trust_remote_code=False)
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network.eval()
