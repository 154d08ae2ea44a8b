"""The winner's headline and limits, its explanation, and its verdict on new rows."""
