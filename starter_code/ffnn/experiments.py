"""The handout's notebook cells, for those who write their answers in ffnn.py.

`python experiments.py` runs them in order, as far as your answers go. Your editor may also run one
`# %%` cell at a time. Change this file as you like: it is not graded.
"""

# ruff: noqa: F403, F405
# fmt: off
from matplotlib import pyplot
import ffnn_kit as kit
from ffnn import *

pyplot.ion()  # so that a plot does not hold up the next cell

# %% 2.2 One training step
torch.manual_seed(0)
xor_inputs = torch.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
xor_labels = torch.tensor([0, 1, 1, 0])
xor = FFNN(2, 16, 2)
xor_losses = [train_step(xor, cross_entropy, xor_inputs, xor_labels, 0.2) for _ in range(300)]
print("P(class 1):", [round(p, 2) for p in xor.probabilities(xor_inputs)[:, 1].tolist()])
kit.plot_losses({"XOR": xor_losses})

# %% 3.5 Perplexity
train_text = [line.split() for line in kit.load("lm_train")]
dev_text = [line.split() for line in kit.load("lm_dev")]
known = build_vocabulary(train_text, min_count=25)
print(len(known), "tokens in the vocabulary")
for n in (1, 2, 3, 4):
    table = count_ngrams(train_text, n, known)
    dev_ngrams = [ngrams(sentence, n, known) for sentence in dev_text]
    for k in (1, 0.02):
        ps = [[ngram_probability(g, table, len(known), k) for g in row] for row in dev_ngrams]
        print(f"n = {n}, k = {k:<4}  perplexity {perplexity(ps):6.1f}")

# %% 4.5 Training
torch.manual_seed(0)
words = kit.load("lm_words")
lm_train = kit.encode(kit.load("lm_train"), words)
lm_dev = kit.encode(kit.load("lm_dev"), words)
lm_sizes = len(words), kit.LM_EMBEDDING_SIZE, kit.LM_HIDDEN_SIZE
lm = FFNNLanguageModel(*lm_sizes, kit.START_ID)
kit.initialise(lm)
lm_losses = kit.train_language_model(lm, sequence_loss, *lm_train, kit.best_device())
print(f"perplexity {perplexity(kit.token_probabilities(lm, *lm_dev)):.1f}")
print(*kit.sample(lm, words), sep="\n")
kit.plot_losses({"4-gram FFNN": lm_losses})

# %% 4.5 Training
learned = lm.E.weight.detach()
curves = {}
for label, start in ("random", torch.randn_like(learned) * learned.std()), ("learned", learned):
    fresh = FFNNLanguageModel(*lm_sizes, kit.START_ID)
    fresh.load_embeddings(start, freeze=True)
    curves[f"{label} E, frozen"] = kit.train_language_model(
        fresh, sequence_loss, *lm_train, kit.best_device(), steps=150
    )
    print(f"{label} E: perplexity {perplexity(kit.token_probabilities(fresh, *lm_dev)):.1f}")
kit.plot_losses(curves)

# %% 5.3 Training
torch.manual_seed(0)
review_words = kit.load("sentiment_words")
reviews, dev_reviews = kit.load("sentiment_train"), kit.load("sentiment_dev")
dan_sizes = len(review_words), kit.SENTIMENT_EMBEDDING_SIZE, kit.SENTIMENT_HIDDEN_SIZE
dan = DeepAveragingNetwork(*dan_sizes, class_count=2)
kit.initialise(dan)
examples = *kit.encode(reviews["sentences"], review_words), torch.tensor(reviews["labels"])
dan_losses = kit.train_classifier(dan, cross_entropy, *examples, kit.best_device())
guesses = kit.classify(dan, *kit.encode(dev_reviews["sentences"], review_words))
print(f"accuracy {(guesses == torch.tensor(dev_reviews['labels'])).float().mean():.3f}")
for text in "it is good , not bad", "it is bad , not good":
    chance = softmax(dan(*kit.encode([text], review_words)))[0, 1]
    print(f"P(positive) = {chance:.2f}  {text}")
kit.plot_losses({"averaging network": dan_losses})

# %% Keeps the plots open
pyplot.show(block=True)
