"""Seeded tables with prose, titles and times."""

import numpy as np
import pandas as pd


def words(rng, count, letters="abcdefghijklmnop", length=6):
    return ["".join(rng.choice(list(letters), length)) for _ in range(count)]


def reviews(n=400, seed=0, joiner=" ", letters="abcdefghijklmnop", length=6):
    """Texts of eight words, one of which tells the mood and one of which no other row has."""
    rng = np.random.default_rng(seed)
    filler, moods = words(rng, 40, letters, length), np.reshape(words(rng, 6, letters, length), (2, 3))
    happy, secrets = rng.integers(2, size=n), words(rng, n, "qrstuvwxyz", 9)
    texts = [
        joiner.join(rng.permutation([*rng.choice(filler, 6), rng.choice(moods[mood])]).tolist())
        for mood in happy
    ]
    if joiner:
        texts = [f"{text} {secret}" for text, secret in zip(texts, secrets, strict=True)]
    return pd.DataFrame({"text": texts, "mood": np.where(happy, "happy", "sad")}), moods, secrets


def titles(n=900, seed=0):
    rng = np.random.default_rng(seed)
    ranks, trades = {"Sr.": 2, "senior": 2, "Jr": -2, "junior": -2}, words(rng, 150)
    rank, trade = rng.choice(list(ranks), n), np.array(trades)[rng.zipf(1.2, n) % 150]
    pay = np.array([ranks[each] for each in rank]) + rng.normal(size=n) / 2
    return pd.DataFrame({"title": np.char.add(np.char.add(rank, " "), trade), "pay": pay})


def rides(n=900, seed=0, zone=None):
    """Rows at random times of one year, busy in the evening and on Sundays by the local clock."""
    rng = np.random.default_rng(seed)
    at = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(360 * 24, size=n), "h"))
    at = at if zone is None else at.dt.tz_localize("UTC").dt.tz_convert(zone)
    count = 10.0 * at.dt.hour.isin([17, 18, 19]) + 5 * (at.dt.day_of_week == 6) + rng.normal(size=n) / 2
    return pd.DataFrame({"at": at, "wind": rng.normal(size=n), "count": count})
