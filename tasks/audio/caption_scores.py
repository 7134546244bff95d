"""CIDEr-D, BLEU and ROUGE-L as the COCO caption tools define them, without their Java tokenizer.

Sums are exact, so no score depends on the order of the clips.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

Words = tuple[str, ...]

_ORDERS = (1, 2, 3, 4)
_CIDER_SIGMA = 6.0
_ROUGE_BETA = 1.2
_CURLY_APOSTROPHE = "\u2019"


def words(caption: str) -> Words:
    """Split into lower-case words without punctuation, unless there is nothing else."""
    plain = unicodedata.normalize("NFC", caption).lower().replace(_CURLY_APOSTROPHE, "'")
    return tuple(re.findall(r"\w+(?:['-]\w+)*", plain) or plain.split())


def _ngrams(caption: Words, order: int) -> Counter[Words]:
    return Counter(caption[at : at + order] for at in range(len(caption) - order + 1))


def caption_scores(
    predictions: Sequence[str], references: Sequence[Sequence[str]]
) -> dict[str, float]:
    guesses = [words(caption) for caption in predictions]
    truths = [[words(caption) for caption in captions] for captions in references]
    pairs = list(zip(guesses, truths, strict=True))
    return {
        "cider_d": math.fsum(cider_d(guesses, truths)) / len(pairs),
        "bleu_1": bleu(guesses, truths, 1),
        "bleu_4": bleu(guesses, truths, 4),
        "rouge_l": math.fsum(rouge_l(guess, truth) for guess, truth in pairs) / len(pairs),
        "exact_match": sum(guess in truth for guess, truth in pairs) / len(pairs),
    }


def cider_d(guesses: Sequence[Words], truths: Sequence[Sequence[Words]]) -> list[float]:
    """Return each clip's score. An n-gram weighs more the fewer clips' references have it."""
    clip_counts: Counter[Words] = Counter()
    for truth in truths:
        clip_counts.update({gram for text in truth for n in _ORDERS for gram in _ngrams(text, n)})

    def weights(caption: Words, order: int) -> dict[Words, float]:
        return {
            gram: count * math.log(len(truths) / max(clip_counts[gram], 1))
            for gram, count in _ngrams(caption, order).items()
        }

    scores = []
    for guess, truth in zip(guesses, truths, strict=True):
        guessed = {order: weights(guess, order) for order in _ORDERS}
        terms = [
            _clipped_cosine(guessed[order], weights(text, order))
            * math.exp(-((len(guess) - len(text)) ** 2) / (2 * _CIDER_SIGMA**2))
            for text in truth
            for order in _ORDERS
        ]
        scores.append(10 * math.fsum(terms) / len(terms))
    return scores


def _clipped_cosine(guess: dict[Words, float], truth: dict[Words, float]) -> float:
    shared = sum(min(guess[gram], truth[gram]) * truth[gram] for gram in guess if gram in truth)
    return shared / (math.hypot(*guess.values()) * math.hypot(*truth.values())) if shared else 0.0


def bleu(guesses: Sequence[Words], truths: Sequence[Sequence[Words]], max_order: int) -> float:
    """Corpus BLEU without smoothing, against each clip's reference of the closest length."""
    matched, guessed, reference_length = [0] * max_order, [0] * max_order, 0
    for guess, truth in zip(guesses, truths, strict=True):
        reference_length += min((abs(len(text) - len(guess)), len(text)) for text in truth)[1]
        for at in range(max_order):
            allowed: Counter[Words] = Counter()
            for text in truth:
                allowed |= _ngrams(text, at + 1)
            grams = _ngrams(guess, at + 1)
            matched[at] += (grams & allowed).total()
            guessed[at] += grams.total()
    if not all(matched):
        return 0.0
    precision = (math.prod(matched) / math.prod(guessed)) ** (1 / max_order)
    return precision * math.exp(min(1 - reference_length / guessed[0], 0))


def rouge_l(guess: Words, truth: Sequence[Words]) -> float:
    """Combine the best precision and the best recall over the references."""
    common = [_common_length(guess, text) for text in truth]
    if not any(common):
        return 0.0
    precision = max(common) / len(guess)
    recall = max(length / len(text) for length, text in zip(common, truth, strict=True) if length)
    return (1 + _ROUGE_BETA**2) * precision * recall / (recall + _ROUGE_BETA**2 * precision)


def _common_length(first: Words, second: Words) -> int:
    """Return the length of the longest common subsequence."""
    row = [0] * (len(second) + 1)
    for word in first:
        above, row = row, [0]
        for at, other in enumerate(second):
            row.append(above[at] + 1 if word == other else max(above[at + 1], row[at]))
    return row[-1]
