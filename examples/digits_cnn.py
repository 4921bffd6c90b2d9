"""Train a small convolutional net on scikit-learn's 8×8 handwritten digits."""

import random

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nn

digits = load_digits()
images = digits.images[:, None] / 16  # (rows, one channel, 8, 8), from 0 to 1
X, X_test, y, y_test = train_test_split(images, digits.target, test_size=0.25, random_state=0)

random.seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 16, 3, padding=1),  # 16 maps of 8×8
    nn.ReLU(),
    nn.MaxPool2d(2),  # 16 maps of 4×4
    nn.Flatten(),
    nn.Linear(16 * 4 * 4, 10),
)
optimizer = nn.Adam(model.parameters(), lr=0.01)
nn.fit(model, X, y, loss=nn.cross_entropy, optimizer=optimizer, epochs=30, batch_size=32, seed=0)

accuracy = (nn.predict(model, X_test).argmax(axis=1) == y_test).mean()
print(f"accuracy on {len(y_test)} held-out digits: {accuracy:.1%}")
