"""Train an LSTM to spell adjectives letter by letter, then let it invent some.

adjectives.txt is a model-written list of English words.
"""

import random
from pathlib import Path

import numpy as np

import nn

LETTERS = ".abcdefghijklmnopqrstuvwxyz"  # the dot stands before and after each word
words = Path(__file__).with_name("adjectives.txt").read_text(encoding="utf-8").split()
random.seed(0)
random.shuffle(words)

# At each place in a word, the target is the letter that comes next.
spelt = [[LETTERS.index(letter) for letter in f".{word}."] for word in words]
X, y = [tokens[:-1] for tokens in spelt], [tokens[1:] for tokens in spelt]

model = nn.Sequential(
    nn.Embedding(len(LETTERS), 12),
    nn.Recurrent(nn.LSTMCell(12, 32), return_sequences=True),
    nn.Dropout(0.2),
    nn.Linear(32, len(LETTERS)),
)
history = nn.fit(
    model,
    X[60:],
    y[60:],
    loss=nn.cross_entropy,
    epochs=60,
    validation=(X[:60], y[:60]),
    patience=8,
    metrics={"accuracy": nn.accuracy},
)


def invent() -> str:
    """Draw each letter from the model's probabilities, and feed it back in."""
    embedding, recurrent, _, head = model  # no dropout here
    word, token, state = "", 0, None
    while len(word) < 20:
        state = recurrent.cell(embedding(token), state)
        scores = np.array([score.data for score in head(state[0])])
        [token] = random.choices(range(len(LETTERS)), np.exp(scores / 0.7))  # a cool temperature
        if token == 0:
            break
        word += LETTERS[token]
    return word


print("new words:", *[word for word in (invent() for _ in range(20)) if word not in words])
accuracy = history.val_metrics["accuracy"][history.best_epoch]
print(f"accuracy of the next letter, on 60 validation words: {accuracy:.1%}")
