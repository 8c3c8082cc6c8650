import pytest
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare

PETS = [text.split() for text in ("the dog saw the dog", "a cat saw the bird", "the cat ran")]
PET_WORDS = {"the", "dog", "cat", "saw", "</s>", "<unk>"}
WEATHER = [text.split() for text in ("Rain rain rain go", "go , Rain , go .", "", "snow", "go on")]
WEATHER_WORDS = {"rain", "go", ",", "</s>", "<unk>"}


@pytest.mark.part("build_vocabulary")
class TestVocabulary:
    @weight(1)
    def test_every_word(self):
        """With a minimum count of 1."""
        compare(lambda m: m.build_vocabulary(PETS, 1), returns="vocabulary")

    @weight(1.5)
    def test_rare_words(self):
        """With a minimum count of 2."""
        compare(lambda m: m.build_vocabulary(PETS, 2), returns="vocabulary")

    @weight(1.5)
    @visibility("after_published")
    def test_other_counts(self):
        """Capitals, punctuation and higher minimum counts."""
        compare(
            lambda m: [m.build_vocabulary(WEATHER, count) for count in (2, 3, 9)],
            returns="from_2, from_3, from_9",
        )


@pytest.mark.part("ngrams")
class TestNGrams:
    @weight(1.5)
    def test_bigrams(self):
        """The bigrams of a sentence of known words."""
        compare(lambda m: m.ngrams(PETS[0], 2, PET_WORDS), returns="ngrams")
        # `compare` takes a list for a tuple, but a list cannot be a key of the counts.
        compare(
            lambda m: type(m.ngrams(PETS[0], 2, PET_WORDS)[0]) is tuple,
            returns="whether an n-gram is a tuple",
        )

    @weight(1.5)
    def test_unknown_words(self):
        """The trigrams of a sentence with unknown words."""
        compare(lambda m: m.ngrams(PETS[1], 3, PET_WORDS), returns="ngrams")

    @weight(1)
    @visibility("after_published")
    def test_unigrams(self):
        """Unigrams."""
        compare(lambda m: m.ngrams(WEATHER[0], 1, WEATHER_WORDS), returns="ngrams")

    @weight(1)
    @visibility("after_published")
    def test_short_sentences(self):
        """The 4-grams of a single word, and of an empty sentence."""
        compare(
            lambda m: [m.ngrams(sentence, 4, WEATHER_WORDS) for sentence in (["go"], [])],
            returns="of_one_word, of_no_words",
        )


@pytest.mark.part("count_ngrams")
class TestCounts:
    @weight(2)
    def test_bigrams(self):
        """The bigram counts of three sentences."""
        compare(lambda m: m.count_ngrams(PETS, 2, PET_WORDS), returns="counts")

    @weight(1)
    @visibility("after_published")
    def test_longer_contexts(self):
        """Trigram and 4-gram counts, one after the other."""
        compare(
            lambda m: [m.count_ngrams(WEATHER, n, WEATHER_WORDS) for n in (3, 4)],
            returns="trigram_counts, four_gram_counts",
        )

    @weight(1)
    @visibility("after_published")
    def test_unigrams(self):
        """Unigram counts."""
        compare(lambda m: m.count_ngrams(WEATHER, 1, WEATHER_WORDS), returns="counts")


BIGRAMS = {("the",): {"dog": 4, "cat": 2, "<unk>": 1}, ("dog",): {"saw": 1, "</s>": 2}}
TRIGRAMS = {("<s>", "go"): {",": 3, "</s>": 2}, ("go", ","): {"go": 1}, (",", "go"): {",": 6}}
UNIGRAMS = {(): {"go": 5, "rain": 2, "</s>": 4}}


@pytest.mark.part("ngram_probability")
class TestProbability:
    @weight(1.5)
    def test_add_one(self):
        """A bigram that was seen, with k = 1."""
        compare(lambda m: m.ngram_probability(("the", "dog"), BIGRAMS, 6, 1.0), returns="P")

    @weight(1.5)
    def test_add_k(self):
        """A word that was seen in its context and one that was not, with another k."""
        compare(
            lambda m: [m.ngram_probability(("dog", w), BIGRAMS, 6, 0.4) for w in ("saw", "cat")],
            returns="P_of_seen, P_of_unseen",
        )

    @weight(1.5)
    @visibility("after_published")
    def test_unseen_context(self):
        """A context that was never seen."""
        compare(
            lambda m: [m.ngram_probability(("cat", "dog"), BIGRAMS, V, 0.3) for V in (7, 11)],
            returns="P_among_7, P_among_11",
        )

    @weight(1.5)
    @visibility("after_published")
    def test_other_orders(self):
        """A trigram and a unigram."""
        compare(
            lambda m: (
                m.ngram_probability(("<s>", "go", ","), TRIGRAMS, 5, 0.25),
                m.ngram_probability(("rain",), UNIGRAMS, 5, 2.5),
            ),
            returns="P_of_trigram, P_of_unigram",
        )


@pytest.mark.part("perplexity")
class TestPerplexity:
    @weight(1.5)
    def test_one_sentence(self):
        """One sentence."""
        compare(lambda m: m.perplexity([[0.5, 0.1, 0.25, 0.8]]), returns="perplexity")

    @weight(1.5)
    def test_unequal_sentences(self):
        """Sentences of different lengths."""
        probabilities = [[0.9, 0.6, 0.7, 0.5, 0.8], [0.02], [0.3, 0.1]]
        compare(lambda m: m.perplexity(probabilities), returns="perplexity")

    @weight(1.5)
    @visibility("after_published")
    def test_long_text(self):
        """Long sentences."""
        probabilities = [[0.002, 0.03, 0.011] * 80, [0.04, 0.005] * 120]
        compare(lambda m: m.perplexity(probabilities), returns="perplexity")

    @weight(0.5)
    @visibility("after_published")
    def test_extreme_probabilities(self):
        """Tokens that were certain, and one that was all but impossible."""
        bad, worse = ([[1.0, p, 0.5, 1.0, 0.9] + [0.7] * 5] for p in (1e-25, 1e-35))
        # Any floor under the probabilities gives the same ratio, and so one name.
        compare(
            lambda m: m.perplexity(worse) / m.perplexity(bad),
            returns="the factor by which the perplexity grows as that token becomes rarer still",
        )
