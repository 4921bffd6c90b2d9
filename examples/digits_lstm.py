"""Train an LSTM to read scikit-learn's 8×8 handwritten digits, one row of pixels at a time."""

import random

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nn

digits = load_digits()
sequences = digits.images / 16  # each is 8 time steps of 8 features, from 0 to 1
X, X_test, y, y_test = train_test_split(sequences, digits.target, test_size=0.25, random_state=0)

random.seed(0)
model = nn.Sequential(nn.Recurrent(nn.LSTMCell(8, 32)), nn.Linear(32, 10))
nn.fit(
    model,
    X,
    y,
    loss=nn.cross_entropy,
    optimizer=nn.Adam(model.parameters(), lr=0.01),
    epochs=40,
    batch_size=32,
    clip_norm=1.0,
    seed=0,
)

accuracy = (nn.predict(model, X_test).argmax(axis=1) == y_test).mean()
print(f"accuracy on {len(y_test)} held-out digits: {accuracy:.1%}")
