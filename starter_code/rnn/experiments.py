"""The handout's notebook cells, for those who write their answers in rnn.py.

`python experiments.py` runs them in order, as far as your answers go. Your editor may also run one
`# %%` cell at a time. Change this file as you like: it is not graded.
"""

# ruff: noqa: F403, F405
# fmt: off
from matplotlib import pyplot
import rnn_kit as kit
from rnn import *

pyplot.ion()  # so that a plot does not hold up the next cell

# %% 4.3 Training the tagger
device = "cuda" if torch.cuda.is_available() else "cpu"
data = kit.load("tagging")
tagger = Tagger(len(data["vocabulary"]), *kit.TAGGER_SIZES, len(data["tags"]))
losses = kit.train_tagger(tagger, token_loss, *kit.encode_tagged(data["train"], data), device)

tokens, _, lengths = kit.encode_tagged(data["dev"], data)
predicted = kit.predict_tags(tagger, tokens, lengths)
print(f"F1 on the dev set: {kit.f1(data['dev'], predicted, data['tags']):.3f}")
for example, ids in zip(data["dev"][:5], predicted[:5], strict=True):
    print(kit.show_tags(example, ids, data["tags"]))
kit.plot_losses(losses)

# %% 7.6 Training the language model
device = "cuda" if torch.cuda.is_available() else "cpu"
data = kit.load("lm")
vocabulary = data["vocabulary"]
model = RNNLanguageModel(len(vocabulary), *kit.LM_SIZES)
sentences, lengths = kit.encode_sentences(data["train"], vocabulary)
losses = kit.train_language_model(model, lm_loss, sentences, lengths, device)

dev = kit.batches(*kit.encode_sentences(data["dev"], vocabulary), device=device)
print(f"Perplexity on the dev set: {perplexity(model, dev):.1f}")
starts = [["<s>"], ["<s>", "why"], ["<s>", "tom", "and"]]
prompts, lengths = kit.encode(starts, vocabulary)
for temperature in (0.0, 0.7, 1.5):
    rows = generate(model, prompts.to(device), lengths.to(device), kit.EOS, 15, temperature)
    for start, row in zip(starts, rows, strict=True):
        print(temperature, *start[1:], *(vocabulary[token] for token in row))
kit.plot_losses(losses)

# %% 8.2 Watching the gradient vanish
kit.plot_decay(kit.gradient_decay(gradient_norms))

# %% Keeps the plots open
pyplot.show(block=True)
